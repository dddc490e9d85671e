//! Keeping every cursor of a write transaction in its place while tables change.
//!
//! The engine's cursor keeps its place only through changes that are made with it. So before a change the table's
//! other cursors are *parked*: each is reduced to its rank, the number of entries before it, which the change then
//! adjusts. A table's only cursor is parked only when the transaction flushes or begins a nested one.

use mdbx_store::raw::{Cursor, Put};

use super::open_tables::OpenTables;
use crate::abi::MDB_dbi;
use crate::code::Result;
use crate::cursor_flags::{CursorFlags, Removal};
use crate::lmdb_cursor::LmdbCursor;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CursorId(pub usize);

/// A cursor apart from any version of its table. Without a rank it is unplaced.
#[derive(Clone, Copy, Default)]
pub(super) struct Parked {
    pub rank: Option<u64>,
    pub flags: CursorFlags,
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
    fn new_rank(self) -> Option<u64> {
        match self.removal {
            Removal::OnlyKey | Removal::Table => None,
            Removal::LastValue => Some(self.first.saturating_sub(1)),
            _ => Some(self.first),
        }
    }
}

pub(super) struct Tracked {
    pub dbi: MDB_dbi,
    /// Its borrows hold only at `generation`, and its place only while the cursor is not parked.
    lmdb_cursor: LmdbCursor<'static>,
    generation: u64,
    parked: Option<Parked>,
    /// Where it was when each nested transaction began that it is older than.
    saved: Vec<Parked>,
    /// The addresses of its key and its value at the last flush that found it unparked.
    lent: [usize; 2],
}

impl Tracked {
    #[inline]
    fn is_placed(&self) -> bool {
        self.parked.map_or_else(|| self.lmdb_cursor.at.own.is_placed(), |parked| parked.rank.is_some())
    }

    #[inline]
    pub fn flags(&self) -> CursorFlags {
        self.parked.map_or(self.lmdb_cursor.flags, |parked| parked.flags)
    }

    pub fn set_parked(&mut self, parked: Parked) {
        self.parked = Some(parked);
    }

    /// The cursor in its table as that is now. What it gives lasts until the next change.
    #[inline]
    pub fn lmdb_cursor(&mut self, tables: &mut OpenTables<'_>) -> Result<&mut LmdbCursor<'static>> {
        if self.generation != tables.generation() || self.parked.is_some() {
            self.refresh(tables)?;
        }
        Ok(&mut self.lmdb_cursor)
    }

    fn refresh(&mut self, tables: &mut OpenTables<'_>) -> Result {
        let (table, listed, properties) = tables.lend(self.dbi)?;
        match self.parked {
            None => self.lmdb_cursor.at.rebind(table, listed)?,
            Some(Parked { rank, flags }) => {
                self.lmdb_cursor = LmdbCursor { flags, ..LmdbCursor::new(table, listed, properties) };
                rank.map(|rank| self.lmdb_cursor.at.seek_rank(rank)).transpose()?;
            }
        }
        (self.generation, self.parked, self.lmdb_cursor.properties) = (tables.generation(), None, properties);
        Ok(())
    }

    /// The engine's cursor, for a change to be made through. It is unplaced while the cursor is parked.
    #[inline]
    pub fn for_change(&mut self) -> &mut Cursor<'static> {
        if self.parked.is_some() {
            self.lmdb_cursor.at.own.unplace();
        }
        &mut self.lmdb_cursor.at.own
    }

    /// A put has taken it to an entry, where it gets `flags`.
    #[inline]
    pub fn follow(&mut self, flags: CursorFlags) {
        self.lmdb_cursor.at.follow_own();
        (self.parked, self.lmdb_cursor.flags) = (None, flags);
    }

    /// A put has added an entry after all others, in a table that had some, and has taken the cursor to it.
    #[inline]
    pub fn follow_push(&mut self, tables: &mut OpenTables<'_>, mode: Put) -> Result {
        match mode {
            Put::Append => self.follow(CursorFlags::LAST_KEY),
            _ if self.lmdb_cursor.properties.has_duplicates => return self.follow_put(tables, mode, true),
            _ => self.follow(self.flags().only(CursorFlags::LAST_KEY)),
        }
        Ok(())
    }

    /// A put has taken it to an entry, which may be new.
    #[inline]
    pub fn follow_put(&mut self, tables: &mut OpenTables<'_>, mode: Put, is_new: bool) -> Result {
        let before = self.flags();
        self.follow(CursorFlags::NONE);
        let may_be_at_end =
            mode == Put::Append || is_new && before.has(CursorFlags::LAST_KEY | CursorFlags::EMPTIED);
        if may_be_at_end { self.set_end_flag(tables, mode, before) } else { Ok(()) }
    }

    /// An append meets the end of the table, unless that was empty. Any other put leaves `LAST_KEY` as it was `before`
    /// only if its key is new, and lies outside all others.
    #[inline(never)]
    fn set_end_flag(&mut self, tables: &mut OpenTables<'_>, mode: Put, before: CursorFlags) -> Result {
        let lmdb_cursor = self.lmdb_cursor(tables)?;
        let is_at_end = match lmdb_cursor.at.len() {
            1 => before.has(CursorFlags::EMPTIED),
            _ if mode == Put::Append => true,
            len => {
                let rank = lmdb_cursor.at.rank()?;
                before.has(CursorFlags::LAST_KEY)
                    && (rank == 0 || rank + 1 == len)
                    && !lmdb_cursor.has_several()?
            }
        };
        lmdb_cursor.flags = if is_at_end { CursorFlags::LAST_KEY } else { CursorFlags::NONE };
        Ok(())
    }

    pub fn park(&mut self, tables: &mut OpenTables<'_>) -> Result {
        if self.parked.is_none() {
            // A cursor whose handle was closed has no place to keep.
            let has_place = self.is_placed() && tables.bound(self.dbi).is_ok();
            let rank = has_place.then(|| self.lmdb_cursor(tables)?.at.rank()).transpose()?;
            self.parked = Some(Parked { rank, flags: self.lmdb_cursor.flags });
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Cursors {
    slots: Vec<Option<Tracked>>,
    /// No slot before this one is free.
    first_free: usize,
    /// By `MDB_dbi`, the number of open cursors.
    counts: Vec<u32>,
}

impl Cursors {
    pub fn open(&mut self, tables: &mut OpenTables<'_>, dbi: MDB_dbi) -> Result<CursorId> {
        let (table, listed, properties) = tables.lend(dbi)?;
        let (lmdb_cursor, generation) = (LmdbCursor::new(table, listed, properties), tables.generation());
        if self.counts.len() <= dbi as usize {
            self.counts.resize(dbi as usize + 1, 0);
        }
        self.counts[dbi as usize] += 1;
        let cursors = &mut self.slots;
        let index =
            self.first_free + cursors[self.first_free..].iter().take_while(|slot| slot.is_some()).count();
        self.first_free = index + 1;
        if index == cursors.len() {
            cursors.resize_with(index + 1, || None);
        }
        cursors[index] =
            Some(Tracked { dbi, lmdb_cursor, generation, parked: None, saved: Vec::new(), lent: [0; 2] });
        Ok(CursorId(index))
    }

    pub fn close(&mut self, id: CursorId) {
        if let Some(cursor) = &self.slots[id.0] {
            self.counts[cursor.dbi as usize] -= 1;
        }
        (self.slots[id.0], self.first_free) = (None, self.first_free.min(id.0));
        while self.slots.last().is_some_and(Option::is_none) {
            self.slots.truncate(self.slots.len() - 1);
        }
    }

    /// Whether no cursor is open in a table, apart from `id`, which is one of its cursors.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn has_only(&self, dbi: MDB_dbi, id: Option<CursorId>) -> bool {
        self.counts.get(dbi as usize).is_none_or(|&count| count == u32::from(id.is_some()))
    }

    pub fn park_all(&mut self, tables: &mut OpenTables<'_>) -> Result {
        self.slots.iter_mut().flatten().try_for_each(|cursor| cursor.park(tables))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get(&mut self, id: CursorId) -> &mut Tracked {
        self.slots[id.0].as_mut().expect("an id is used only while its cursor is open")
    }

    /// The placed cursors of a table, but for one.
    #[inline]
    pub fn others(&mut self, dbi: MDB_dbi, except: Option<CursorId>) -> impl Iterator<Item = &mut Tracked> {
        let others =
            self.slots.iter_mut().enumerate().filter(move |(index, _)| except != Some(CursorId(*index)));
        others
            .filter_map(|(_, cursor)| cursor.as_mut())
            .filter(move |cursor| cursor.dbi == dbi && cursor.is_placed())
    }

    /// Returns the addresses of the keys and values that the cursors gave last.
    pub fn lent_addresses(&mut self, tables: &mut OpenTables<'_>) -> Vec<usize> {
        let addresses = self.slots.iter_mut().flatten().flat_map(|cursor| {
            if cursor.parked.is_none()
                && let Ok(LmdbCursor { at, .. }) = cursor.lmdb_cursor(tables)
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
        self.slots
            .iter_mut()
            .flatten()
            .for_each(|cursor| cursor.saved.push(cursor.parked.unwrap_or_default()));
    }

    pub fn restore(&mut self, is_committed: bool) {
        for cursor in self.slots.iter_mut().flatten() {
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
                        0 if parked.flags.take(CursorFlags::LAST_KEY) => {
                            parked.flags.set(CursorFlags::EMPTIED)
                        }
                        1.. if is_key_gone && rank - count == left => parked.flags.set(CursorFlags::LAST_KEY),
                        _ => {}
                    }
                }
                Some(rank) if rank >= first => {
                    *parked = Parked { rank: removed.new_rank(), flags: parked.flags.after(removal) }
                }
                _ => {}
            }
        }
    }
}
