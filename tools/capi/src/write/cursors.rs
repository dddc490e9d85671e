//! Keeping every cursor in its place while tables change.
//!
//! A cursor's place holds only through changes that are made with it. So before a change the table's other cursors
//! are parked: each becomes the number of entries before it, which the change then adjusts. A lone cursor is
//! never parked, unless the transaction flushes or nests.

use mdbx_store::raw::{Cursor, Put};

use super::open_tables::OpenTables;
use crate::abi::MDB_dbi;
use crate::code::Result;
use crate::mark::{Mark, Removal};
use crate::walker::Walker;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CursorId(pub usize);

/// A cursor apart from any version of its table. Without a rank it is unplaced.
#[derive(Clone, Copy, Default)]
pub(super) struct Parked {
    pub rank: Option<u64>,
    pub mark: Mark,
}

/// Adjacent entries that a change has removed.
#[derive(Clone, Copy)]
pub(super) struct Removed {
    /// The rank that the first of them had.
    pub first: u64,
    pub count: u64,
    /// The number of entries that the table still has.
    pub left: u64,
    pub removal: Removal,
}

impl Removed {
    /// Returns the rank for a cursor that was on one of them, or `None` if it loses its place.
    fn refuge(self) -> Option<u64> {
        match self.removal {
            Removal::OnlyKey | Removal::Table => None,
            Removal::LastValue => Some(self.first.saturating_sub(1)),
            _ => Some(self.first),
        }
    }
}

pub(super) struct Tracked {
    pub dbi: MDB_dbi,
    /// Its borrows hold only at `stamp`, and its place only while the cursor is not parked.
    walker: Walker<'static>,
    stamp: u64,
    parked: Option<Parked>,
    /// Where it was when each nested transaction began that it is older than.
    saved: Vec<Parked>,
    /// The addresses of its key and its value at the last flush that found it unparked.
    lent: [usize; 2],
}

impl Tracked {
    #[inline]
    fn is_placed(&self) -> bool {
        self.parked.map_or_else(|| self.walker.at.own.is_placed(), |parked| parked.rank.is_some())
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        self.parked.map_or(self.walker.mark, |parked| parked.mark)
    }

    pub fn set_parked(&mut self, parked: Parked) {
        self.parked = Some(parked);
    }

    /// The cursor in its table as that is now. What it gives lasts until the next change.
    #[inline]
    pub fn walker(&mut self, tables: &mut OpenTables<'_>) -> Result<&mut Walker<'static>> {
        if self.stamp != tables.stamp() || self.parked.is_some() {
            self.refresh(tables)?;
        }
        Ok(&mut self.walker)
    }

    fn refresh(&mut self, tables: &mut OpenTables<'_>) -> Result {
        let (table, listed, traits) = tables.lend(self.dbi)?;
        match self.parked {
            None => self.walker.at.rebind(table, listed)?,
            Some(Parked { rank, mark }) => {
                self.walker = Walker { mark, ..Walker::new(table, listed, traits) };
                rank.map(|rank| self.walker.at.seek_rank(rank)).transpose()?;
            }
        }
        (self.stamp, self.parked, self.walker.traits) = (tables.stamp(), None, traits);
        Ok(())
    }

    /// The engine's cursor, for a change to be made through. One that reads its place needs it unparked.
    #[inline]
    pub fn for_change(&mut self) -> &mut Cursor<'static> {
        &mut self.walker.at.own
    }

    /// A put has taken it to an entry, where it gets `mark`.
    #[inline]
    pub fn follow(&mut self, mark: Mark) {
        self.walker.at.follow_own();
        (self.parked, self.walker.mark) = (None, mark);
    }

    /// A put has added an entry after all others, in a table that had some, and has taken the cursor to it.
    #[inline]
    pub fn follow_push(&mut self, tables: &mut OpenTables<'_>, mode: Put) -> Result {
        match mode {
            Put::Append => self.follow(Mark::LAST_KEY),
            _ if self.walker.traits.has_duplicates => return self.follow_put(tables, mode, true),
            _ => self.follow(self.mark().only(Mark::LAST_KEY)),
        }
        Ok(())
    }

    /// A put has taken it to an entry, which may be new.
    #[inline]
    pub fn follow_put(&mut self, tables: &mut OpenTables<'_>, mode: Put, is_new: bool) -> Result {
        let before = self.mark();
        self.follow(Mark::NONE);
        let may_be_at_end = mode == Put::Append || is_new && before.has(Mark::LAST_KEY | Mark::EMPTIED);
        if may_be_at_end { self.mark_end(tables, mode, before) } else { Ok(()) }
    }

    /// An append meets the end of the table, unless that was empty. Any other put leaves `LAST_KEY` as it was `before`
    /// only if its key is new, and lies outside all others.
    #[inline(never)]
    fn mark_end(&mut self, tables: &mut OpenTables<'_>, mode: Put, before: Mark) -> Result {
        let walker = self.walker(tables)?;
        let is_at_end = match walker.at.len() {
            1 => before.has(Mark::EMPTIED),
            _ if mode == Put::Append => true,
            len => {
                let rank = walker.at.rank()?;
                before.has(Mark::LAST_KEY) && (rank == 0 || rank + 1 == len) && !walker.has_several()?
            }
        };
        walker.mark = if is_at_end { Mark::LAST_KEY } else { Mark::NONE };
        Ok(())
    }

    pub fn park(&mut self, tables: &mut OpenTables<'_>) -> Result {
        if self.parked.is_none() {
            // A cursor whose handle was closed has no place to keep.
            let has_place = self.is_placed() && tables.bound(self.dbi).is_ok();
            let rank = has_place.then(|| self.walker(tables)?.at.rank()).transpose()?;
            self.parked = Some(Parked { rank, mark: self.walker.mark });
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Cursors(Vec<Option<Tracked>>);

impl Cursors {
    pub fn open(&mut self, tables: &mut OpenTables<'_>, dbi: MDB_dbi) -> Result<CursorId> {
        let (table, listed, traits) = tables.lend(dbi)?;
        let (walker, stamp) = (Walker::new(table, listed, traits), tables.stamp());
        let cursors = &mut self.0;
        let index = cursors.iter().position(Option::is_none).unwrap_or(cursors.len());
        if index == cursors.len() {
            cursors.resize_with(index + 1, || None);
        }
        cursors[index] = Some(Tracked { dbi, walker, stamp, parked: None, saved: Vec::new(), lent: [0; 2] });
        Ok(CursorId(index))
    }

    pub fn close(&mut self, id: CursorId) {
        self.0[id.0] = None;
        while self.0.last().is_some_and(Option::is_none) {
            self.0.truncate(self.0.len() - 1);
        }
    }

    /// Whether no cursor is open in any table, apart from `id`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn has_only(&self, id: Option<CursorId>) -> bool {
        self.0.len() == usize::from(id.is_some())
    }

    pub fn park_all(&mut self, tables: &mut OpenTables<'_>) -> Result {
        self.0.iter_mut().flatten().try_for_each(|cursor| cursor.park(tables))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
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

    /// Returns the addresses of the keys and values that the cursors gave last.
    pub fn lent_addresses(&mut self, tables: &mut OpenTables<'_>) -> Vec<usize> {
        let addresses = self.0.iter_mut().flatten().flat_map(|cursor| {
            if cursor.parked.is_none()
                && let Ok(Walker { at, .. }) = cursor.walker(tables)
                && let Some(key) = at.key()
            {
                cursor.lent = [key, at.value().unwrap_or(key)].map(|bytes| bytes.as_ptr().addr());
            }
            cursor.lent
        });
        addresses.collect()
    }

    /// All cursors are parked.
    pub fn save(&mut self) {
        self.0.iter_mut().flatten().for_each(|cursor| cursor.saved.push(cursor.parked.unwrap_or_default()));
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
        for rank in self.others(dbi, except).filter_map(|cursor| cursor.parked.as_mut()?.rank.as_mut()) {
            *rank += u64::from(*rank >= at);
        }
    }

    /// Moves the other cursors off the entries that have been removed.
    pub fn note_removal(&mut self, dbi: MDB_dbi, except: Option<CursorId>, removed: Removed) {
        let Removed { first, count, left, removal } = removed;
        let is_key_gone = !matches!(removal, Removal::Value | Removal::LastValue);
        for parked in self.others(dbi, except).filter_map(|cursor| cursor.parked.as_mut()) {
            match parked.rank {
                Some(rank) if removal != Removal::Table && rank >= first + count => {
                    parked.rank = Some(rank - count).filter(|_| left > 0);
                    // A cursor after the last entry meets the end of the table again.
                    match left {
                        0 if parked.mark.take(Mark::LAST_KEY) => parked.mark.set(Mark::EMPTIED),
                        1.. if is_key_gone && rank - count == left => parked.mark.set(Mark::LAST_KEY),
                        _ => {}
                    }
                }
                Some(rank) if rank >= first => {
                    *parked = Parked { rank: removed.refuge(), mark: parked.mark.after(removal) }
                }
                _ => {}
            }
        }
    }
}
