//! Runs child processes. Each leads its own process group, so that its descendants can be terminated with it.
#![allow(unsafe_code, reason = "the standard library cannot signal a process group")]

use std::ffi::c_int;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use crate::lock_registry;

/// The time that a process has for cleanup between `SIGTERM` and `SIGKILL`.
const GRACE_PERIOD: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ProcessGroup(libc::pid_t);

impl ProcessGroup {
    /// Sends `signal` to the group, and returns whether it has a member. Signal 0 performs only that test.
    fn send_signal(self, signal: c_int) -> bool {
        // SAFETY: `killpg` accesses no memory.
        unsafe { libc::killpg(self.0, signal) == 0 }
    }
}

pub(crate) fn terminate_groups(groups: &[ProcessGroup]) {
    for group in groups {
        group.send_signal(libc::SIGTERM);
    }
    let deadline = Instant::now() + GRACE_PERIOD;
    while groups.iter().any(|group| group.send_signal(0)) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(2));
    }
    for group in groups {
        group.send_signal(libc::SIGKILL);
    }
}

/// Runs `spawn` with `SIGTTOU` blocked, which the child inherits. Under `stty tostop`, that signal would stop a process
/// outside the foreground process group when it prints a message.
fn run_with_sigttou_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: zeroed signal sets are valid, and only this thread's mask changes.
    unsafe {
        let (mut blocked, mut previous) = (mem::zeroed(), mem::zeroed());
        libc::sigaddset(&mut blocked, libc::SIGTTOU);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut previous);
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut());
        result
    }
}

/// A registered child process. Dropping it kills the remaining processes of its group.
struct GroupLeader {
    child: Child,
    group: ProcessGroup,
}

impl GroupLeader {
    fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut registry = lock_registry();
        let child = run_with_sigttou_blocked(|| command.process_group(0).spawn())?;
        let group = ProcessGroup(child.id().cast_signed());
        registry.process_groups.push(group);
        Ok(Self { child, group })
    }
}

impl Drop for GroupLeader {
    fn drop(&mut self) {
        lock_registry().process_groups.retain(|&group| group != self.group);
        self.group.send_signal(libc::SIGKILL);
    }
}

/// Runs `command` and waits for it to exit. Its output must not go to a pipe that only the caller reads.
pub fn run_command(command: &mut Command) -> io::Result<ExitStatus> {
    GroupLeader::spawn(command)?.child.wait()
}

/// Runs `command` like [`run_command`]. After `timeout`, it terminates the process group and returns `None`.
pub fn run_command_with_timeout(command: &mut Command, timeout: Duration) -> io::Result<Option<ExitStatus>> {
    // After `SIGKILL` to this process, nothing else would stop a command that does not terminate.
    // SAFETY: `prctl` is async-signal-safe, and this option accesses no memory.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            Ok(())
        });
    }
    let mut leader = GroupLeader::spawn(command)?;
    let group = leader.group;
    let (sender, receiver) = mpsc::channel::<()>();
    let watchdog = thread::Builder::new().spawn(move || {
        let has_expired = receiver.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout);
        if has_expired {
            terminate_groups(&[group]);
        }
        has_expired
    })?;
    let status = leader.child.wait()?;
    drop(sender);
    let has_expired = watchdog.join().expect("the watchdog thread does not panic");
    Ok(if has_expired { None } else { Some(status) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exit_status_is_returned_before_the_timeout() {
        let status = run_command_with_timeout(Command::new("sh").args(["-c", "exit 3"]), Duration::MAX).unwrap();
        assert_eq!(status.unwrap().code(), Some(3));
    }

    #[test]
    fn a_command_is_terminated_after_the_timeout() {
        let status = run_command_with_timeout(Command::new("sleep").arg("600"), Duration::from_millis(10)).unwrap();
        assert_eq!(status, None);
    }
}
