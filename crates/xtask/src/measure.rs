//! Measures the time and memory that a child process uses.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use pmir_test_support::Result;

/// The resource usage of one run of a command, including the child processes that it waited for.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The elapsed time from spawn to exit.
    pub wall: Duration,
    /// The user and system time, summed over all threads.
    pub cpu: Duration,
    /// The maximum resident set size. Linux includes the parent's at the time of the spawn, so the parent must stay
    /// small.
    pub peak_bytes: u64,
}

impl Usage {
    /// Returns the field-wise minimum. Noise only increases a measurement, so the minimum is the best estimate.
    pub fn min_per_field(self, other: Self) -> Self {
        Self {
            wall: self.wall.min(other.wall),
            cpu: self.cpu.min(other.cpu),
            peak_bytes: self.peak_bytes.min(other.peak_bytes),
        }
    }
}

/// Runs `command` with its standard output discarded. An unsuccessful exit status is an error.
#[allow(unsafe_code, reason = "only `wait4` reports one child's resource use")]
pub fn measure_command(command: &mut Command) -> Result<Usage> {
    let start = Instant::now();
    let child = command.stdout(Stdio::null()).spawn().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, both pointers are to live locals, and nothing else waits for this child.
    let (wait_result, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage), usage)
    };
    let wall = start.elapsed();
    if wait_result < 0 || status != 0 {
        return Err(format!("{command:?} failed with wait status {status}").into());
    }
    let to_duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok(Usage {
        wall,
        cpu: to_duration(usage.ru_utime) + to_duration(usage.ru_stime),
        peak_bytes: usage.ru_maxrss as u64 * 1024,
    })
}

/// Runs `command` `run_count` times, but at least once, and returns the minimum of each measurement.
pub fn measure_minimum(command: &mut Command, run_count: usize) -> Result<Usage> {
    let mut minimum = measure_command(command)?;
    for _ in 1..run_count {
        minimum = minimum.min_per_field(measure_command(command)?);
    }
    Ok(minimum)
}
