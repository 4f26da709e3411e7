//! Apache Hudi's bytes and names, without I/O.

pub mod bloom;
pub mod bucket;
pub mod cdc;
pub mod config;
mod error;
pub mod hash;
pub mod hfile;
pub mod instant;
pub mod log;
pub mod metadata;
pub mod names;
pub mod properties;
pub mod records;
pub mod ring;
pub mod wire;
pub mod wrapped;

pub use error::{Error, Result};
