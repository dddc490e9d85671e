//! Waiting, for a limited time in all, for the readers whose snapshots pin the pages that a compaction wants back.

use std::time::{Duration, Instant};

use crate::error::Result;
use crate::page::CommitId;
use crate::store::{Connection, Reader};

/// What [`ReaderWait::poll`] found.
pub enum Readers {
    /// No reader is in the way, or the compaction no longer waits for any.
    Clear,
    /// The step must be tried again: a reader is in the way, or the slot of a dead one has only now been cleared.
    Blocking,
    /// The time has just run out. This is returned once.
    TimedOut,
}

#[derive(Default)]
pub struct ReaderWait {
    oldest: Option<Reader>,
    waiting_since: Option<Instant>,
    waited: Duration,
    has_timed_out: bool,
}

impl ReaderWait {
    /// The reader that is being waited for, or that the wait timed out on.
    pub fn oldest(&self) -> Option<Reader> {
        self.oldest
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting_since.is_some()
    }

    pub fn has_timed_out(&self) -> bool {
        self.has_timed_out
    }

    /// Looks for readers that are older than the commit `mark`. It does not sleep: the time between calls counts as waiting.
    pub fn poll(&mut self, connection: &Connection, mark: CommitId, timeout: Duration) -> Result<Readers> {
        if self.has_timed_out {
            return Ok(Readers::Clear);
        }
        let readers = connection.reader_table().list()?.into_iter().filter(|(reader, _)| reader.id < mark.0);
        let (alive, dead): (Vec<_>, Vec<_>) = readers.partition(|(_, is_alive)| *is_alive);
        if !dead.is_empty() {
            connection.reader_table().clear_dead()?;
        }
        self.oldest = alive.into_iter().map(|(reader, _)| reader).min_by_key(|reader| reader.id);
        let now = Instant::now();
        self.waited += self.waiting_since.take().map_or(Duration::ZERO, |since| now - since);
        if self.oldest.is_none() {
            return Ok(if dead.is_empty() { Readers::Clear } else { Readers::Blocking });
        }
        if self.waited >= timeout {
            self.has_timed_out = true;
            return Ok(Readers::TimedOut);
        }
        self.waiting_since = Some(now);
        connection.resizer().ask_to_pack_low(true);
        Ok(Readers::Blocking)
    }
}
