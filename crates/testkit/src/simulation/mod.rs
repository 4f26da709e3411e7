//! Hoodoo's verbs on a simulated object store and clock, where a seed decides every delay and fault.
//!
//! [`interleave`] runs several processes against a model of the rows. [`cases`] lists a fault at every storage call
//! of every operation. Both end by checking that the next runs clean up.

mod cases;
mod consumer;
mod interleaving;
mod model;
mod operations;
mod store;
mod tables;
mod world;

use std::collections::BTreeMap;
use std::fmt;

pub use self::cases::{Case, cases};
pub use self::interleaving::{interleave, overtake_reader};

/// What happened in a run that broke no promise.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// Every storage call, fault and result, in order.
    pub trace: Vec<String>,
    /// How often each kind of event occurred.
    pub tally: BTreeMap<String, u64>,
}

/// A broken promise.
#[derive(Clone, Debug)]
pub struct Failure {
    /// What was wrong.
    pub problem: String,
    /// What led to it.
    pub trace: Vec<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem)
    }
}
