//! Cursor moves and edits, against a cursor that is nothing but a rank.

use std::ops::Range;

use mdbx_store::{CursorMut, Multi, Result};

use super::edits::{accepted, unless_injected};
use super::faults::{self, Frail, assert_poisoned, guard};
use super::handles::{ByKind, Reader, Writer, either, map_kind};
use super::model::{Data, Entry, Model, Refusal, owned};
use super::picks::scale;
use super::program::{CursorEdit, Kind, Move, Sort};

#[derive(Clone, Copy, Debug)]
enum Place {
    Unplaced,
    /// Before the entry of this rank.
    Gap(usize),
    On(usize),
}

impl Place {
    /// On the first of `ranks`, or else in the gap where they would be.
    fn first_of(ranks: Range<usize>) -> Place {
        if ranks.is_empty() { Place::Gap(ranks.start) } else { Place::On(ranks.start) }
    }

    fn last_of(ranks: Range<usize>) -> Place {
        if ranks.is_empty() { Place::Gap(ranks.end) } else { Place::On(ranks.end - 1) }
    }

    fn entry(self, model: &Model) -> Option<Entry> {
        if let Place::On(rank) = self { model.nth(rank) } else { None }
    }
}

/// A move with its arguments resolved.
#[derive(Debug)]
struct Call<'m> {
    step: &'m Move,
    key: Data,
    value: Data,
    rank: usize,
}

impl<'m> Call<'m> {
    /// `None` if the table does not offer the move.
    fn new(step: &'m Move, model: &Model) -> Option<Call<'m>> {
        use Move::*;
        let mut call = Call { step, key: Data::default(), value: Data::default(), rank: 0 };
        match (step, model.shape.kind) {
            (Current | First | Last | Next | Prev, _) => {}
            (Nth(share), _) => call.rank = scale(*share, 0..model.len() + 2),
            (Seek(key) | SeekExact(key), _) => call.key = model.key(key),
            (_, Kind::Unique) => return None,
            (SeekValue(key, value, size), Kind::Multi { value_order: Sort::Bytes, .. }) => {
                let (key, value) = model.entry(key, value);
                (call.key, call.value) = (key, model.leading(&value, *size));
            }
            (SeekValue(..), _) => return None,
            (SeekValueFrom(key, value) | SeekValueExact(key, value), _) => {
                (call.key, call.value) = model.entry(key, value);
            }
            (NextKey | PrevKey | NextValue | PrevValue | FirstValue | LastValue, _) => {}
        }
        Some(call)
    }

    fn destination(&self, from: Place, model: &Model) -> Place {
        use Move::*;
        let (len, key, value) = (model.len(), &self.key, &self.value);
        let (before, after) = match from {
            Place::Unplaced => (len, 0),
            Place::Gap(rank) => (rank, rank),
            Place::On(rank) => (rank, rank + 1),
        };
        match (self.step, from.entry(model).map(|(key, _)| model.key_ranks(&key))) {
            (Current, _) | (NextValue | PrevValue | FirstValue | LastValue, None) => from,
            (First, _) => Place::first_of(0..len),
            (Last, _) => Place::last_of(0..len),
            (Nth(_), _) => Place::first_of(self.rank.min(len)..len),
            (Next, _) | (NextKey, None) => Place::first_of(after..len),
            (Prev, _) | (PrevKey, None) => Place::last_of(0..before),
            (NextKey, Some(run)) => Place::first_of(run.end..len),
            (PrevKey, Some(run)) => Place::last_of(0..run.start),
            (NextValue, Some(run)) => Place::first_of(after..run.end),
            (PrevValue, Some(run)) => Place::last_of(run.start..before),
            (FirstValue, Some(run)) => Place::first_of(run),
            (LastValue, Some(run)) => Place::last_of(run),
            (Seek(_), _) => Place::first_of(model.key_ranks(key).start..len),
            (SeekExact(_), _) => Place::first_of(model.key_ranks(key)),
            (SeekValueFrom(..), _) => {
                Place::first_of(model.entry_ranks(key, value).start..model.key_ranks(key).end)
            }
            (SeekValueExact(..), _) => Place::first_of(model.entry_ranks(key, value)),
            (SeekValue(..), _) => {
                let rank = model.entry_ranks(key, value).start;
                let matches =
                    model.nth(rank).is_some_and(|entry| entry.0 == *key && entry.1.starts_with(value));
                Place::first_of(rank..rank + usize::from(matches))
            }
        }
    }
}

/// Makes a move with a cursor of either kind, whether it can write or not, and compares where it ends.
macro_rules! make_move {
    ($cursor:expr, $step:expr, $place:expr, $model:expr) => {
        if let Some(call) = Call::new($step, $model) {
            let (key, value) = (&*call.key, &*call.value);
            let found = match (call.step, $cursor) {
                (Move::Current, any) => either!(any, cursor => cursor.current()),
                (Move::First, any) => either!(any, cursor => cursor.first()),
                (Move::Last, any) => either!(any, cursor => cursor.last()),
                (Move::Next, any) => either!(any, cursor => cursor.next()),
                (Move::Prev, any) => either!(any, cursor => cursor.prev()),
                (Move::Nth(_), any) => either!(any, cursor => cursor.nth(call.rank as u64)),
                (Move::Seek(_), any) => either!(any, cursor => cursor.seek(key)),
                (Move::SeekExact(_), any) => either!(any, cursor => cursor.seek_exact(key)),
                (_, ByKind::Unique(_)) => unreachable!("the call needs duplicates"),
                (Move::NextKey, ByKind::Multi(cursor)) => cursor.next_key(),
                (Move::PrevKey, ByKind::Multi(cursor)) => cursor.prev_key(),
                (Move::NextValue, ByKind::Multi(cursor)) => cursor.next_value(),
                (Move::PrevValue, ByKind::Multi(cursor)) => cursor.prev_value(),
                (Move::FirstValue, ByKind::Multi(cursor)) => cursor.first_value(),
                (Move::LastValue, ByKind::Multi(cursor)) => cursor.last_value(),
                (Move::SeekValue(..), ByKind::Multi(cursor)) => cursor.seek_value(key, value),
                (Move::SeekValueFrom(..), ByKind::Multi(cursor)) => cursor.seek_value_from(key, value),
                (Move::SeekValueExact(..), ByKind::Multi(cursor)) => cursor.seek_value_exact(key, value),
            }?;
            let from = *$place;
            *$place = call.destination(from, $model);
            assert_eq!(found.map(owned), $place.entry($model), "{call:?} from {from:?}");
        }
    };
}

pub fn walk(table: Reader<'_>, model: &Model, moves: &[Move]) -> Result<()> {
    let (mut cursor, mut place) = (map_kind!(table, table => table.cursor())?, Place::Unplaced);
    for step in moves {
        make_move!(&mut cursor, step, &mut place, model);
    }
    Ok(())
}

pub fn walk_editing(table: &mut Writer<'_>, model: &mut Model, edits: &[CursorEdit]) -> Result<()> {
    let cursor = map_kind!(table, table => table.cursor_mut())?;
    let mut walker = Walker { cursor, place: Place::Unplaced, model };
    for edit in edits {
        walker.apply(edit).inspect_err(|error| {
            if faults::is_io(error) {
                walker.assert_poisoned();
            }
        })?;
        walker.go(&Move::Current)?;
    }
    Ok(())
}

struct Walker<'t> {
    cursor: ByKind<CursorMut<'t, Frail, Frail>, CursorMut<'t, Frail, Frail, Multi>>,
    place: Place,
    model: &'t mut Model,
}

impl Walker<'_> {
    fn go(&mut self, step: &Move) -> Result<()> {
        make_move!(&mut self.cursor, step, &mut self.place, self.model);
        Ok(())
    }

    fn assert_poisoned(&mut self) {
        either!(&mut self.cursor, cursor => {
            assert_poisoned(cursor.current());
            assert_poisoned(cursor.next());
            assert_poisoned(cursor.replace(&[]));
            assert_poisoned(cursor.delete());
            assert_poisoned(cursor.put(&[], &[]));
        });
    }

    fn apply(&mut self, edit: &CursorEdit) -> Result<()> {
        match edit {
            CursorEdit::Move(step) => self.go(step)?,
            CursorEdit::Put(key, value) => {
                let (key, value) = self.model.entry(key, value);
                let result = guard(|| either!(&mut self.cursor, cursor => cursor.put(&key, &value)));
                if accepted(result, &self.model.refusals(&key, &value))?.is_some() {
                    self.model.put(&key, &value);
                    self.place = Place::first_of(self.model.entry_ranks(&key, &value));
                }
            }
            CursorEdit::Replace(pick) => {
                let key = self.place.entry(self.model).unwrap_or_default().0;
                self.replace(&self.model.value(&key, pick))?;
            }
            CursorEdit::Delete => self.delete()?,
            CursorEdit::Drain { forward, count } => {
                for _ in 0..usize::from(*count).min(self.model.len() + 1) {
                    self.go(if *forward { &Move::Next } else { &Move::Prev })?;
                    self.delete()?;
                }
            }
            CursorEdit::Rewrite { forward, count, growth } => {
                for _ in 0..*count {
                    self.go(if *forward { &Move::Next } else { &Move::Prev })?;
                    let Some((_, old)) = self.place.entry(self.model) else { break };
                    let mut value = old.to_vec();
                    value.resize(
                        old.len()
                            .saturating_add_signed(isize::from(*growth) * self.model.shape.align() as isize),
                        0,
                    );
                    self.replace(&value[..].into())?;
                }
            }
        }
        Ok(())
    }

    fn replace(&mut self, value: &Data) -> Result<()> {
        let result = guard(|| either!(&mut self.cursor, cursor => cursor.replace(value)));
        let (Place::On(rank), Some((key, old))) = (self.place, self.place.entry(self.model)) else {
            assert_ne!(unless_injected(result)?, Some(true), "replaced at {:?}", self.place);
            return Ok(());
        };
        let mut refusals = self.model.refusals(&key, value);
        self.model.remove(&key, &old);
        if self.model.entry_ranks(&key, value) != (rank..rank) {
            refusals.push(Refusal::OutOfOrder);
        }
        let replaced = accepted(result, &refusals)?;
        assert_ne!(replaced, Some(false), "nothing to replace at {rank}");
        self.model.put(&key, if replaced.is_some() { value } else { &old });
        Ok(())
    }

    fn delete(&mut self) -> Result<()> {
        let result = guard(|| either!(&mut self.cursor, cursor => cursor.delete()));
        let Some(deleted) = unless_injected(result)? else { return Ok(()) };
        assert_eq!(deleted, matches!(self.place, Place::On(_)), "delete at {:?}", self.place);
        if let Place::On(rank) = self.place {
            self.model.remove_ranks(rank..rank + 1);
            self.place = Place::Gap(rank);
        }
        Ok(())
    }
}
