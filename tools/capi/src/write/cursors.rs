//! Keeping every cursor in its place while tables change.
//!
//! A position holds only through changes that are made with it. So before a change the table's other cursors
//! are parked: each becomes the number of entries before it, which the change then adjusts. A lone cursor is
//! never parked, unless the transaction flushes or nests.

use super::state::{Tables, Writing};
use crate::abi::MDB_dbi;
use crate::code::Result;
use crate::merged::{Bookmark, Merged};
use crate::walker::{Mark, Walker};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CursorId(usize);

/// A cursor apart from any version of its table. Without a rank it is unplaced.
#[derive(Clone, Copy, Default)]
pub(super) struct Parked {
    pub rank: Option<u64>,
    pub mark: Mark,
}

#[derive(Default)]
pub(super) struct Tracked {
    pub dbi: MDB_dbi,
    /// Unplaced while the cursor is parked.
    pub bookmark: Bookmark,
    pub parked: Parked,
    /// Where it was when each nested transaction began that it is older than.
    saved: Vec<Parked>,
}

impl Tracked {
    fn is_placed(&self) -> bool {
        self.parked.rank.is_some() || self.bookmark.position.is_placed()
    }

    pub fn set_parked(&mut self, parked: Parked) {
        (self.bookmark, self.parked) = (Bookmark::default(), parked);
    }

    #[inline]
    pub fn walker<'t>(&self, tables: &'t mut Tables<'_>) -> Result<Walker<'t>> {
        let (table, listed, traits) = tables.read_merged(self.dbi)?;
        let mut at = Merged::resume(table, listed, self.bookmark.clone())?;
        if let Some(rank) = self.parked.rank {
            at.seek_rank(rank)?;
        }
        Ok(Walker { at, mark: self.parked.mark, traits })
    }

    #[inline]
    pub fn follow(&mut self, walker: &Walker<'_>) {
        (self.bookmark, self.parked) = (walker.at.bookmark(), Parked { rank: None, mark: walker.mark });
    }

    fn park(&mut self, tables: &mut Tables<'_>) -> Result {
        if self.bookmark.position.is_placed() {
            // A cursor whose handle was closed has no place to keep.
            let is_open = tables.bound(self.dbi).is_ok();
            let rank = is_open.then(|| self.walker(tables)?.at.rank()).transpose()?;
            self.set_parked(Parked { rank, ..self.parked });
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Cursors(Vec<Option<Tracked>>);

impl Cursors {
    #[inline]
    pub fn get(&mut self, id: CursorId) -> &mut Tracked {
        self.0[id.0].as_mut().expect("an id is used only while its cursor is open")
    }

    /// The placed cursors of a table, but for one.
    #[inline]
    pub fn others(&mut self, dbi: MDB_dbi, except: Option<CursorId>) -> impl Iterator<Item = &mut Tracked> {
        let others = self.0.iter_mut().enumerate().filter(move |(index, _)| except != Some(CursorId(*index)));
        others
            .filter_map(|(_, cursor)| cursor.as_mut())
            .filter(move |cursor| cursor.dbi == dbi && cursor.is_placed())
    }

    /// All cursors are parked.
    pub fn save(&mut self) {
        self.0.iter_mut().flatten().for_each(|cursor| cursor.saved.push(cursor.parked));
    }

    pub fn restore(&mut self, is_committed: bool) {
        for cursor in self.0.iter_mut().flatten() {
            if let Some(saved) = cursor.saved.pop().filter(|_| !is_committed) {
                cursor.set_parked(saved);
            }
        }
    }

    /// The other cursors stay with their entries, or after the last.
    pub fn note_insertion(&mut self, dbi: MDB_dbi, except: Option<CursorId>, at: u64) {
        for rank in self.others(dbi, except).filter_map(|cursor| cursor.parked.rank.as_mut()) {
            *rank += u64::from(*rank >= at);
        }
    }

    /// The other cursors that were on a removed entry go to `refuge`. If that is nowhere, the table is empty.
    pub fn note_removal(
        &mut self,
        dbi: MDB_dbi,
        except: Option<CursorId>,
        first: u64,
        count: u64,
        refuge: Parked,
    ) {
        for Parked { rank, mark } in self.others(dbi, except).map(|cursor| &mut cursor.parked) {
            match *rank {
                _ if refuge.rank.is_none() => (*rank, *mark) = (None, Mark::On),
                Some(after) if after >= first + count => *rank = Some(after - count),
                // The key is still there, and so is what the cursor knew about it.
                Some(inside) if inside >= first && *mark != Mark::On && refuge.mark == Mark::ValueGone => {
                    *rank = refuge.rank;
                }
                Some(inside) if inside >= first => (*rank, *mark) = (refuge.rank, refuge.mark),
                _ => {}
            }
        }
    }
}

impl Writing<'_> {
    pub fn open_cursor(&mut self, dbi: MDB_dbi) -> CursorId {
        let cursors = &mut self.cursors.0;
        let index = cursors.iter().position(Option::is_none).unwrap_or(cursors.len());
        if index == cursors.len() {
            cursors.push(None);
        }
        cursors[index] = Some(Tracked { dbi, ..Tracked::default() });
        CursorId(index)
    }

    pub fn close_cursor(&mut self, id: CursorId) {
        self.cursors.0[id.0] = None;
    }

    /// Runs `work` with a cursor of its own.
    pub(super) fn with_cursor<T>(
        &mut self,
        dbi: MDB_dbi,
        work: impl FnOnce(&mut Self, CursorId) -> Result<T>,
    ) -> Result<T> {
        let id = self.open_cursor(dbi);
        let result = work(self, id);
        self.close_cursor(id);
        result
    }

    /// Moves a cursor. It stays where `work` leaves it, even after an error.
    #[inline]
    pub fn walk<T>(&mut self, id: CursorId, work: impl FnOnce(&mut Walker<'_>) -> Result<T>) -> Result<T> {
        let cursor = self.cursors.get(id);
        let mut walker = cursor.walker(&mut self.tables)?;
        let result = work(&mut walker);
        cursor.follow(&walker);
        result
    }

    pub(super) fn park_all(&mut self) -> Result {
        self.cursors.0.iter_mut().flatten().try_for_each(|cursor| cursor.park(&mut self.tables))
    }

    /// Comes before every change to a table. Tells whether it has other cursors to keep in place.
    #[inline]
    pub(super) fn prepare(&mut self, dbi: MDB_dbi, except: Option<CursorId>) -> Result<bool> {
        if self.tables.writer.may_flush() {
            self.park_all()?;
            self.tables.writer.flush()?;
        }
        self.cursors
            .others(dbi, except)
            .try_fold(false, |_, cursor| cursor.park(&mut self.tables).map(|()| true))
    }
}
