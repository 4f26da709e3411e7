//! The kernels against the parquet crate's Arrow reader and writer.
#![allow(clippy::unwrap_used)]

mod agreement;
mod damage;
mod files;
mod random;
mod splicing;
