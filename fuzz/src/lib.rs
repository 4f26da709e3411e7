//! What each fuzz target calls. `cargo test` drives the same modules, in the library's `fuzzing` tests.

#[cfg(feature = "engine")]
pub mod checkpoints;
pub mod formats;
#[cfg(feature = "parquet")]
pub mod pages;

/// A name, a parser that says whether it took its input, and inputs that it takes.
pub type Target = (&'static str, fn(&[u8]) -> Option<()>, Vec<Vec<u8>>);
