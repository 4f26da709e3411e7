//! The rows that a table should hold, judged only by which completed files have reached the store.
//!
//! Writes count in the order in which they completed. That is snapshot isolation, so a delete spares a key that
//! was added after it began.

use std::collections::{BTreeMap, HashMap};

use hoodoo_format::instant::{Instant, State};

/// Rows by key.
pub type Rows = BTreeMap<i64, Row>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub city: &'static str,
    /// No two writes share one.
    pub ts: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Upsert,
    Insert,
    Delete,
    Overwrite,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub is_by_event_time: bool,
    /// The rows after each write, from none.
    pub states: Vec<Rows>,
    writes: HashMap<usize, Write>,
    /// For each requested write, its process and the state that it began in.
    attempts: HashMap<String, (usize, usize)>,
}

#[derive(Clone, Debug)]
struct Write {
    effect: Effect,
    rows: Rows,
    has_committed: bool,
    was_refused: bool,
}

impl Model {
    pub fn new(is_by_event_time: bool) -> Self {
        Self { is_by_event_time, states: vec![Rows::new()], writes: HashMap::new(), attempts: HashMap::new() }
    }

    pub fn current(&self) -> &Rows {
        self.states.last().unwrap()
    }

    pub fn announce(&mut self, process: usize, effect: Effect, rows: Rows) {
        self.writes.insert(process, Write { effect, rows, has_committed: false, was_refused: false });
    }

    /// Hears what the process told its user: `None` if it could not say.
    pub fn conclude(&mut self, process: usize, succeeded: Option<bool>) -> Result<(), String> {
        let write = self.writes.get_mut(&process).unwrap();
        write.was_refused = succeeded == Some(false);
        match (succeeded, write.has_committed) {
            (Some(true), false) => {
                Err(format!("the write of process {process} was acknowledged and is not there"))
            }
            (Some(false), true) => Err(format!("the write of process {process} was refused and is there")),
            _ => Ok(()),
        }
    }

    /// Hears that a file of `process` has appeared on the table's timeline.
    pub fn observe(&mut self, process: usize, instant: &Instant) -> Result<(), String> {
        let is_writing = self.writes.get(&process).is_some_and(|write| !write.has_committed);
        if instant.state == State::Requested && instant.action.writes_data() && is_writing {
            self.attempts.insert(instant.time.clone(), (process, self.states.len() - 1));
        } else if instant.state == State::Requested {
            self.attempts.remove(&instant.time);
        } else if instant.is_completed()
            && instant.action.writes_data()
            && let Some((process, began_in)) = self.attempts.remove(&instant.time)
        {
            self.commit(process, began_in)?;
        }
        Ok(())
    }

    fn commit(&mut self, process: usize, began_in: usize) -> Result<(), String> {
        let mut next = self.current().clone();
        let write = self.writes.get_mut(&process).unwrap();
        if std::mem::replace(&mut write.has_committed, true) || write.was_refused {
            return Err(format!("the write of process {process} committed twice, or after it was refused"));
        }
        if write.effect == Effect::Overwrite {
            next.retain(|_, stored| write.rows.values().all(|row| row.city != stored.city));
        }
        for (id, row) in &write.rows {
            if write.effect == Effect::Delete {
                next.retain(|stored, _| stored != id || !self.states[began_in].contains_key(id));
            } else if !self.is_by_event_time || next.get(id).is_none_or(|stored| stored.ts < row.ts) {
                next.insert(*id, row.clone());
            }
        }
        self.states.push(next);
        Ok(())
    }
}

/// The rows as a read prints them, sorted.
pub fn texts(rows: &Rows) -> Vec<String> {
    let mut texts: Vec<_> = rows.iter().map(|(id, Row { city, ts })| format!("{id}|{city}|{ts}")).collect();
    texts.sort();
    texts
}
