//! Notifications of blocks that foreign code frees outside any foreign call, for example on a thread that it created.
//! Their records must be removed, or they would describe the next allocation at the same address.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::value::AllocId;

/// Maps the address of each escaped heap block to its handle, and to the channel of the memory that owns it.
type EscapedBlocks = BTreeMap<u64, (AllocId, Sender<AllocId>)>;

fn lock_escaped_blocks() -> MutexGuard<'static, EscapedBlocks> {
    static BLOCKS: Mutex<EscapedBlocks> = Mutex::new(BTreeMap::new());
    BLOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Notifies the owner of the block at `address`. A thread calls this before the C library's `free` or `realloc`.
pub(crate) fn notify_foreign_free(address: u64) {
    if let Some((block, owner)) = lock_escaped_blocks().remove(&address) {
        // The send fails only if the owner has been dropped, in which case no record remains.
        let _ = owner.send(block);
    }
}

/// The channel on which one interpreter receives the notifications.
pub(super) struct ForeignFrees {
    sender: Sender<AllocId>,
    receiver: Receiver<AllocId>,
}

impl Default for ForeignFrees {
    fn default() -> Self {
        let (sender, receiver) = channel();
        Self { sender, receiver }
    }
}

impl ForeignFrees {
    pub fn watch_block(&self, address: u64, block: AllocId) {
        lock_escaped_blocks().insert(address, (block, self.sender.clone()));
    }

    pub fn unwatch_block(&self, address: u64) {
        lock_escaped_blocks().remove(&address);
    }

    pub fn pop_freed_block(&self) -> Option<AllocId> {
        self.receiver.try_recv().ok()
    }
}
