//! Apache Hudi's bytes and names, without I/O.

pub mod bloom;
mod error;
pub mod log;
pub mod wire;
pub mod wrapped;

pub use error::{Error, Result};
