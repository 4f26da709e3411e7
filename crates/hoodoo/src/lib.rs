//! Writes, clusters and streams Apache Hudi tables without a JVM.
//!
//! Each verb is a module with a function that takes a [`Table`], or a location if it may create one, [`Options`] under
//! Hudi's own keys, and a request. Calls block, and rows are Arrow batches.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};
//! use hoodoo::input::Input;
//! use hoodoo::{Options, Table, cluster, read, write};
//!
//! # let folder = tempfile::tempdir()?;
//! # let location = folder.path().to_str().unwrap();
//! let options = Options::default().with("write.operation", "bulk_insert")?;
//! for fares in [vec![30, 10], vec![40, 20]] {
//!     let rows = RecordBatch::try_from_iter([("fare", Arc::new(Int64Array::from(fares)) as ArrayRef)])?;
//!     let input = Input::batches(RecordBatchIterator::new([Ok(rows.clone())], rows.schema()));
//!     write::write(location, input, &options, &write::Request::default())?;
//! }
//!
//! let table = Table::open(location)?;
//! let options = Options::default().with("clustering.plan.strategy.sort.columns", "fare")?;
//! let report = cluster::cluster(&table, &options, &cluster::Request::default())?;
//! assert_eq!((report.before.files, report.after.files), (2, 1));
//!
//! let query = read::Query { filter: Some("fare > 15".to_owned()), ..read::Query::default() };
//! let batches = read::snapshot(&table, &query, &options)?.collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(batches[0]["fare"].as_ref(), &Int64Array::from(vec![20, 30, 40]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Put rows in | [`mod@write`], [`ingest`], [`input`] |
//! | Get rows out | [`read`], [`stream`] |
//! | Keep a table healthy | [`cluster`], [`compact`], [`clean`], [`archive`], or [`maintain`] for all four |
//! | Undo writes | [`rollback`], [`savepoint`], [`restore`] |
//! | Look at a table | [`inspect`], [`verify`] |
//! | Work on many machines | [`engine`], [`worker`] |
//! | Read a table's parts | [`timeline`], [`view`], [`schema`], [`mod@slice`], [`metadata`], [`storage`] |

pub mod ambient;
pub mod archive;
pub mod clean;
pub mod cluster;
pub mod compact;
mod datafile;
pub mod engine;
mod error;
mod filter;
mod index;
pub mod ingest;
pub mod input;
pub mod inspect;
mod keys;
mod lanes;
pub mod maintain;
pub mod memory;
mod merge;
pub mod metadata;
pub mod options;
pub mod read;
pub mod restore;
pub mod rollback;
pub mod savepoint;
pub mod schema;
mod select;
pub mod slice;
mod sort;
mod spelling;
mod spill;
pub mod storage;
pub mod stream;
mod table;
pub mod timeline;
mod txn;
mod upkeep;
pub mod verify;
pub mod view;
pub mod worker;
pub mod write;

pub use crate::error::{Context, Error, ErrorKind, Result};
pub use crate::lanes::forbid_the_global_pool;
pub use crate::options::Options;
pub use crate::table::Table;
