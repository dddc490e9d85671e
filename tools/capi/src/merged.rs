//! A cursor that merges a table's own entries with a sorted list of [virtual ones](crate::listing).

use mdbx_store::raw::{Cursor, Table};

use crate::code::Result;
use crate::listing::VirtualEntry;

/// Moves like the engine's cursor. A table with duplicates lists nothing, so moves among those use `own`.
pub struct Merged<'t> {
    /// In a gap while the cursor is on a listed entry.
    pub own: Cursor<'t>,
    listed: &'t [VirtualEntry],
    /// The listed entries before the cursor.
    passed: usize,
    is_on_listed: bool,
}

impl<'t> Merged<'t> {
    #[inline]
    pub fn new(table: Table<'t>, listed: &'t [VirtualEntry]) -> Merged<'t> {
        Merged { own: table.cursor(), listed, passed: 0, is_on_listed: false }
    }

    /// Goes on in another version of the table, from an entry or after the last. See [`Cursor::rebind`].
    #[inline]
    pub fn rebind(&mut self, table: Table<'t>, listed: &'t [VirtualEntry]) -> Result {
        self.listed = listed;
        self.own.rebind(table)?;
        if !self.is_on_listed {
            let before = |key| listed.partition_point(|entry| table.compare_keys(&entry.key, key).is_le());
            self.passed = self.own.key().map_or(listed.len(), before);
        }
        Ok(())
    }

    /// A put has taken `own` to an entry.
    #[inline]
    pub fn follow_own(&mut self) {
        self.is_on_listed = false;
    }

    pub fn unplace(&mut self) {
        *self = Merged::new(self.own.table(), self.listed);
    }

    pub fn len(&self) -> u64 {
        self.own.table().len() + self.listed.len() as u64
    }

    #[inline]
    pub fn has_listed(&self) -> bool {
        !self.listed.is_empty()
    }

    #[inline]
    pub fn is_on_listed(&self) -> bool {
        self.is_on_listed
    }

    #[inline]
    pub fn key(&self) -> Option<&'t [u8]> {
        if self.is_on_listed { Some(&self.listed[self.passed].key) } else { self.own.key() }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn value(&self) -> Result<&'t [u8]> {
        Ok(if self.is_on_listed { &self.listed[self.passed].value } else { self.own.value()? })
    }

    pub fn rank(&self) -> Result<u64> {
        Ok(self.own.rank()? + self.passed as u64)
    }

    /// The cursor must be placed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn advance(&mut self) -> Result<bool> {
        let has_own = self.own.next()?;
        Ok(if self.listed.is_empty() { has_own } else { self.prefer_next_listed() || has_own })
    }

    #[inline(never)]
    fn prefer_next_listed(&mut self) -> bool {
        self.passed += usize::from(self.is_on_listed);
        let (table, own) = (self.own.table(), self.own.key());
        let comes_first =
            |entry: &VirtualEntry| own.is_none_or(|own| table.compare_keys(&entry.key, own).is_le());
        self.is_on_listed = self.listed.get(self.passed).is_some_and(comes_first);
        if self.is_on_listed {
            self.own.leave_backwards();
        }
        self.is_on_listed
    }

    /// The cursor must be placed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn retreat(&mut self) -> Result<bool> {
        let has_own = self.own.prev()?;
        Ok(if self.listed.is_empty() { has_own } else { self.prefer_previous_listed() || has_own })
    }

    #[inline(never)]
    fn prefer_previous_listed(&mut self) -> bool {
        let (table, own) = (self.own.table(), self.own.key());
        let comes_last =
            |entry: &VirtualEntry| own.is_none_or(|own| table.compare_keys(&entry.key, own).is_gt());
        self.is_on_listed = self.listed[..self.passed].last().is_some_and(comes_last);
        if self.is_on_listed {
            self.passed -= 1;
            self.own.leave_forwards();
        }
        self.is_on_listed
    }

    /// Goes to the first entry that is not below a key, or one of its duplicates.
    #[inline]
    pub fn seek(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<bool> {
        let table = self.own.table();
        self.passed = self.listed.partition_point(|entry| table.compare_keys(key, &entry.key).is_gt());
        self.is_on_listed = false;
        self.own.go_before(key, value)?;
        self.advance()
    }

    /// Goes to the entry at `rank`, or after the last.
    pub fn seek_rank(&mut self, rank: u64) -> Result<bool> {
        let (mut passed, mut end) = (0, if rank == 0 { 0 } else { self.listed.len() });
        while passed < end {
            let middle = passed.midpoint(end);
            self.own.go_before(&self.listed[middle].key, None)?;
            if self.own.rank()? + (middle as u64) < rank { passed = middle + 1 } else { end = middle }
        }
        (self.passed, self.is_on_listed) = (passed, false);
        self.own.seek_rank_gap(rank - passed as u64)?;
        self.advance()
    }

    pub fn last(&mut self) -> Result<bool> {
        (self.passed, self.is_on_listed) = (self.listed.len(), false);
        self.own.seek_rank_gap(u64::MAX)?;
        self.retreat()
    }
}
