//! Fixtures for Hoodoo's tests.
#![allow(clippy::unwrap_used, reason = "a fixture that cannot be built should fail its test")]

mod commit;
mod faults;
mod metadata;
mod schema;
mod services;
pub mod simulation;
mod table;

pub use serde_json::json;

pub use crate::commit::{Commit, Rows, parquet_bytes};
pub use crate::faults::{Fault, SkippingClock};
pub use crate::schema::{avro_of, columns};
pub use crate::table::{TestTable, file_id, row_texts};
