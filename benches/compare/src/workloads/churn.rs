//! `churn`: the size of the file while constant live data is rewritten for a long time.

use std::collections::{BTreeMap, VecDeque};
use std::fs;

use anyhow::{Result, ensure};

use crate::catalog::ChurnShape;
use crate::engines::{Change, ChurnStore, Store, Table};
use crate::harness::{Limit, Session};
use crate::report::{self, Measurement};

/// The length of a row in the second table.
const ROW_LEN: usize = 100;
/// The second table has so many rows for each that a commit changes.
const ROWS_PER_CHANGE: u64 = 130;
/// The size is shown for so many equal parts of the run.
const PARTS: u64 = 4;

/// Draws the changes, and remembers the length that each key must have.
struct Script {
    shape: ChurnShape,
    state: u64,
    /// The key that a queue adds next.
    next: u64,
    lengths: BTreeMap<(Table, u64), usize>,
}

impl Script {
    /// A linear congruential generator, so that the same stream is easy to draw in any program.
    fn below(&mut self, bound: u64) -> u64 {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 24) % bound
    }

    /// Lengths are spread evenly over their logarithm.
    fn put_value(&mut self, key: u64) -> Change {
        let [least, most] = self.shape.lengths.map(|len| len as f64);
        let len = least * (most / least).powf(self.below(1000) as f64 / 999.0);
        self.note(Table::Values, key, Some(len as usize))
    }

    fn note(&mut self, table: Table, key: u64, len: Option<usize>) -> Change {
        match len {
            Some(len) => self.lengths.insert((table, key), len),
            None => self.lengths.remove(&(table, key)),
        };
        Change { table, key, len }
    }

    fn loads(&mut self) -> [Vec<Change>; 2] {
        let rows = 0..self.shape.rows * ROWS_PER_CHANGE;
        [
            (0..self.shape.values).map(|key| self.put_value(key)).collect(),
            rows.map(|key| self.note(Table::Rows, key, Some(ROW_LEN))).collect(),
        ]
    }

    fn commit(&mut self) -> Vec<Change> {
        let ChurnShape { values, changes: count, rows, is_queue, .. } = self.shape;
        let mut changes = Vec::new();
        for _ in 0..rows {
            let key = self.below(rows * ROWS_PER_CHANGE);
            changes.push(self.note(Table::Rows, key, Some(ROW_LEN)));
        }
        for _ in 0..count {
            let key = if is_queue { self.next } else { self.below(values) };
            changes.push(self.put_value(key));
            if is_queue {
                changes.push(self.note(Table::Values, key - values, None));
                self.next += 1;
            }
        }
        changes
    }
}

pub fn run<S: Store + ChurnStore>(session: &mut Session, shape: ChurnShape) -> Result<()> {
    let (row, shape) = (shape.id(), shape.scaled(session.plan().scale, PARTS));
    session.settings.synced = shape.sync_every.is_none();
    session.settings.churn = true;
    session.turn(&row)?;
    let store: S = session.open()?;
    let filler = vec![7; shape.lengths[1].max(ROW_LEN)];
    let mut script = Script { shape, state: shape.values, next: shape.values, lengths: BTreeMap::new() };
    script.loads().iter().try_for_each(|changes| store.apply(changes, &filler))?;

    let file = session.store_dir().join("data.mdb");
    let (mut readers, mut peaks) = (VecDeque::new(), [0; PARTS as usize]);
    let (measurement, _) = session.sliced(&row, shape.commits, Limit::None, |commits, watch| {
        for commit in commits {
            let changes = script.commit();
            let is_due = |every: u64| (commit + 1).is_multiple_of(every);
            watch.time(1, || {
                store.apply(&changes, &filler)?;
                if shape.sync_every.is_some_and(is_due) { store.sync() } else { Ok(()) }
            })?;
            if is_due(shape.new_reader_every) {
                readers.push_back(store.snapshot()?);
                readers.drain(..readers.len().saturating_sub(shape.readers));
            }
            let peak = &mut peaks[(commit * PARTS / shape.commits) as usize];
            *peak = fs::metadata(&file)?.len().max(*peak);
        }
        Ok(())
    })?;

    ensure!(
        store.lengths()? == script.lengths,
        "wrong data: a key is missing, left over or of another length"
    );
    let note = peaks.map(|peak| report::bytes(peak as f64)).join(", ");
    session.report(&row, Measurement { size: peaks.last().copied(), note: Some(note), ..measurement })
}
