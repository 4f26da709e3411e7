//! The library, through its public interface.
#![allow(clippy::unwrap_used)]

mod metadata;
mod verify;
