//! How much memory a job may plan with.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::error::{Error, Result};

/// The least cap that a job can keep to.
pub(crate) const LEAST_CAP: u64 = 64 << 20;

/// The program itself, which is far larger unoptimised, its stacks and the timeline.
const PROCESS_BYTES: u64 = if cfg!(debug_assertions) { 80 << 20 } else { 40 << 20 };

/// Half of what the machine, or the container around this process, allows.
pub(crate) fn default_cap() -> u64 {
    let limits = [machine_bytes(), container_bytes()];
    (limits.into_iter().flatten().min().unwrap_or(4 << 30) / 2).max(LEAST_CAP)
}

/// The part of a cap on the whole process that a job's own buffers may fill.
pub fn working_bytes(cap: u64) -> Result<u64> {
    if cap < LEAST_CAP {
        return Err(Error::usage(format!("the memory cap must be at least {} MiB", LEAST_CAP >> 20)));
    }
    // The rest is for the codecs and page buffers of each thread, and for freed blocks not yet reused.
    Ok((cap - PROCESS_BYTES.min(cap / 4 * 3)) / 4 * 3)
}

/// A file in `folder` that never has a name, so the system frees it however the process ends.
pub(crate) fn scratch_file(folder: &Path) -> io::Result<File> {
    std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder))
}

/// What to say when a scratch file in `folder` cannot be made or written.
pub(crate) fn cannot_spill(folder: &Path) -> String {
    format!(
        "cannot spill to {} (choose another folder with hoodie.memory.spillable.map.path)",
        folder.display()
    )
}

#[cfg(target_os = "linux")]
fn machine_bytes() -> Option<u64> {
    let info = rustix::system::sysinfo();
    u64::try_from(u128::from(info.totalram) * u128::from(info.mem_unit)).ok()
}

#[cfg(not(target_os = "linux"))]
fn machine_bytes() -> Option<u64> {
    None
}

/// The tightest limit on this process's control group or one above it, in either cgroup version.
fn container_bytes() -> Option<u64> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let limit_files = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        match controllers {
            "" => Some(("/sys/fs/cgroup", group, "memory.max")),
            "memory" => Some(("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes")),
            _ => None,
        }
    });
    limit_files
        .flat_map(|(mount, group, file)| {
            Path::new(group).ancestors().map(move |above| format!("{mount}{}/{file}", above.display()))
        })
        .filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok())
        .min()
}
