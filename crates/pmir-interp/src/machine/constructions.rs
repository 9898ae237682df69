//! The epoch of `this` in a constructor.
//!
//! While a constructor runs, the dynamic type of its object changes, so `this` cannot be stale. A copy of `this` that
//! outlives the constructor refers to the fully constructed object, and becomes stale when that object is replaced. So
//! `this` has a deferred epoch: an index into a table, whose entry is [`Epoch::ALWAYS`] until the construction
//! completes.

use crate::value::{Epoch, Pointer};

/// The epochs from this value up to [`Epoch::ALWAYS`], exclusive, are deferred.
pub(crate) const FIRST_DEFERRED_EPOCH: u32 = 1 << 31;

/// A call of the outermost constructor of an object.
struct ConstructorCall {
    /// The number of frames below the constructor's frame.
    frame_count: usize,
    object_address: u64,
    /// The index of the object's deferred epoch in [`Constructions::epochs`].
    epoch_index: usize,
}

#[derive(Default)]
pub(crate) struct Constructions {
    epochs: Vec<Epoch>,
    active: Vec<ConstructorCall>,
    /// The constructor call that returned or unwound most recently.
    last_ended: Option<ConstructorCall>,
}

impl Constructions {
    pub fn resolve_epoch(&self, epoch: Epoch) -> Epoch {
        let index = epoch.0.checked_sub(FIRST_DEFERRED_EPOCH);
        index.and_then(|index| self.epochs.get(index as usize)).copied().unwrap_or(epoch)
    }

    /// Returns the epoch of `this` in a constructor that is called with `object` above `frame_count` frames.
    pub fn begin_constructor(&mut self, object: Pointer, is_dynamic: bool, frame_count: usize) -> Epoch {
        let is_subobject = object.epoch != Epoch::ALWAYS && self.resolve_epoch(object.epoch) == Epoch::ALWAYS;
        if is_subobject {
            return object.epoch;
        }
        let epoch = Epoch(FIRST_DEFERRED_EPOCH.saturating_add(self.epochs.len() as u32));
        if !is_dynamic || epoch == Epoch::ALWAYS {
            return Epoch::ALWAYS;
        }
        self.active.push(ConstructorCall {
            frame_count,
            object_address: object.address,
            epoch_index: self.epochs.len(),
        });
        self.epochs.push(Epoch::ALWAYS);
        epoch
    }

    pub fn end_constructor(&mut self, frame_count: usize) {
        self.last_ended = self.active.pop_if(|call| call.frame_count == frame_count);
    }

    /// Records that the construction of `object` completed in `epoch`.
    pub fn finish_object(&mut self, object: Pointer, epoch: Epoch) {
        if let Some(call) = self.last_ended.take_if(|call| call.object_address == object.address) {
            self.epochs[call.epoch_index] = epoch;
        }
    }
}
