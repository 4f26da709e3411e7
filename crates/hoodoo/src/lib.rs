//! Clusters and reads Apache Hudi tables without a JVM.

pub mod ambient;
pub mod archive;
pub mod clean;
pub mod cluster;
pub mod compact;
pub mod datafile;
mod error;
pub mod index;
pub mod input;
pub mod inspect;
pub mod keys;
mod lanes;
pub mod memory;
mod merge;
pub mod metadata;
pub mod options;
pub mod read;
pub mod restore;
pub mod rollback;
pub mod savepoint;
pub mod schema;
pub mod slice;
pub mod sort;
mod spill;
pub mod storage;
pub mod table;
pub mod timeline;
mod txn;
mod upkeep;
pub mod verify;
pub mod view;
pub mod write;

pub use crate::error::{Context, Error, ErrorKind, Result};
pub use crate::options::Options;
pub use crate::table::Table;
