//! The library, through its public interface.
#![allow(clippy::unwrap_used)]

mod architecture;
mod compacting;
mod confinement;
mod conforming;
mod damaged_slices;
mod engines;
mod fuzzing;
mod indexes;
mod ingest;
mod input;
mod inspecting;
mod large_slices;
mod layouts;
mod maintaining;
mod merging;
mod metadata;
mod metadata_upkeep;
mod other_writers;
mod planning;
mod reading;
mod recovery;
mod resizing;
mod rewriting;
mod runs;
mod services;
mod simulation;
mod streaming;
mod verify;
mod writes;
mod writing;
mod writing_beside_others;
