//! Clusters and reads Apache Hudi tables without a JVM.

mod error;
pub mod memory;
pub mod storage;

pub use crate::error::{Context, Error, ErrorKind, Result};
