//! Apache Hudi's bytes and names, without I/O.

mod error;

pub use error::{Error, Result};
