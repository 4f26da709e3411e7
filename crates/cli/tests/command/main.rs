//! The `hoodoo` command, run as its users run it.
#![allow(clippy::unwrap_used)]

mod cluster;
mod input;
#[cfg(target_os = "linux")]
mod limits;
mod maintenance;
#[cfg(target_os = "linux")]
mod many_logs;
mod read;
mod running;
mod stream;
mod usage;
mod verify;
mod write;
