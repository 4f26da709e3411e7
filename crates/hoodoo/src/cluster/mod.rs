//! Clustering: many small or unordered files become few.

pub mod execute;
