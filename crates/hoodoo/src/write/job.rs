//! What the tasks of one write share.

use std::path::Path;
use std::sync::Arc;

use hoodoo_pages::FileSchema;
use rayon::ThreadPool;

use super::pipeline::Pipeline;
use crate::datafile::WriteSettings;
use crate::engine::Underway;
use crate::error::Result;
use crate::merge::{GroupWriter, Target};
use crate::table::Table;
use crate::view::{Claims, View};

/// A task with less memory than this would spend its time spilling.
const LEAST_TASK_BYTES: u64 = 24 << 20;

pub(super) struct Job<'a> {
    pub table: &'a Table,
    pub view: &'a View,
    pub claims: &'a Claims,
    pub pipeline: &'a Pipeline,
    pub schema: &'a Arc<FileSchema>,
    pub settings: &'a WriteSettings,
    pub small_file_bytes: u64,
    pub groups: &'a GroupWriter,
    pub inflight: &'a dyn Underway,
    /// Goes into file names, so that two writers' version 6 logs never share one.
    pub attempt: u32,
    pub pool: &'a ThreadPool,
    pub memory: Memory,
    pub spill_dir: &'a Path,
}

/// How the memory that a write may fill is divided. What is left over covers the queues between stages.
#[derive(Clone, Copy)]
pub(super) struct Memory(pub u64);

impl Memory {
    pub fn input(self) -> u64 {
        self.0 / 8
    }

    /// Each of these tasks holds two batches.
    pub fn assign_tasks(self, wanted: usize) -> usize {
        wanted.min(usize::try_from(self.0 / (2 * LEAST_TASK_BYTES)).unwrap_or(usize::MAX)).max(1)
    }

    /// For the rows that are needed again. If they fit, they fit in the buffers too, which then share them.
    pub fn kept(self) -> u64 {
        self.0 / 5
    }

    /// For looking keys up, which is over before the write tasks begin.
    pub fn index(self) -> u64 {
        self.0 / 3
    }

    pub fn buffers(self) -> u64 {
        self.0 / 4
    }

    pub fn tasks(self) -> u64 {
        self.0 / 2
    }
}

impl Job<'_> {
    /// How many of `wanted` files are written at once, and the memory of each.
    pub fn lanes(&self, wanted: usize) -> (usize, u64) {
        let memory = self.memory.tasks();
        let affordable = usize::try_from(memory / LEAST_TASK_BYTES).unwrap_or(usize::MAX);
        let lanes = self.pipeline.tasks.write.min(wanted).min(affordable).max(1);
        (lanes, memory / lanes as u64)
    }

    /// Calls `write` with the description of a file group's next file.
    pub fn with_target<T>(
        &self,
        partition: &str,
        file_id: &str,
        memory_bytes: u64,
        write: impl FnOnce(&Target) -> Result<T>,
    ) -> Result<T> {
        write(&Target {
            partition,
            file_id,
            instant: self.inflight.time(),
            attempt: self.attempt,
            settings: self.settings,
            memory_bytes,
            creating: &|partition, name| self.inflight.mark(partition, name),
        })
    }

    pub fn new_file_id(&self) -> String {
        format!("{}-0", self.table.ids().uuid())
    }
}
