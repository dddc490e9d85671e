//! A cursor that behaves as LMDB's does: the operations of `mdb_cursor_get`, and where each leaves the cursor.
//!
//! Between calls a cursor is unplaced, on an entry, or after the last. A step that fails leaves it where it was, and
//! a search that fails leaves it on the entry that follows. Its [`CursorFlags`] hold the rest of its state.

use std::ffi::c_uint;

use mdbx_store::raw::Table;

use crate::abi::*;
use crate::code::{DAMAGED, INCOMPATIBLE, INVALID_ARGUMENT, NOT_FOUND, Result, require};
use crate::cursor_flags::CursorFlags;
use crate::listing::VirtualEntry;
use crate::merged::Merged;
use crate::table::TableProperties;

/// What an operation gives back.
pub enum Reply<'t> {
    Entry,
    /// The caller's key is left as it is.
    Value,
    /// The key, even if [`LmdbCursor::current_value`] then fails.
    Current,
    /// These duplicates side by side, and perhaps the key.
    Block {
        values: &'t [u8],
        has_key: bool,
    },
    /// Both of the caller's values are left as they are.
    Nothing,
}

pub struct LmdbCursor<'t> {
    pub at: Merged<'t>,
    pub flags: CursorFlags,
    pub properties: TableProperties,
}

impl<'t> LmdbCursor<'t> {
    #[inline]
    pub fn new(table: Table<'t>, listed: &'t [VirtualEntry], properties: TableProperties) -> LmdbCursor<'t> {
        LmdbCursor { at: Merged::new(table, listed), flags: CursorFlags::NONE, properties }
    }

    /// Most steps of a scan. Returns `None`, and stays, if this one takes any more than its own leaf or duplicate block.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn step_nearby(&mut self, forwards: bool) -> Option<(&'t [u8], &'t [u8])> {
        if self.flags == CursorFlags::NONE && !self.at.has_listed() {
            self.at.own.step_nearby(forwards)
        } else {
            None
        }
    }

    /// An operation that takes no key.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn apply(&mut self, op: c_uint) -> Result<Reply<'t>> {
        let is_on_entry = self.flags == CursorFlags::NONE && self.at.own.key().is_some();
        let result = match op {
            MDB_NEXT if is_on_entry => self.next_entry().map(|()| Reply::Entry),
            MDB_PREV if is_on_entry => self.previous_entry().map(|()| Reply::Entry),
            MDB_NEXT_DUP if is_on_entry && self.properties.has_duplicates => {
                self.next_value().map(|()| Reply::Entry)
            }
            _ => self.step(op),
        };
        self.note_damage(result)
    }

    /// An operation that takes a key. `key` and `value` are asked for in the order in which LMDB checks them.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn search<'a>(
        &mut self,
        op: c_uint,
        key: impl FnOnce() -> Result<&'a [u8]>,
        value: impl FnOnce() -> Result<&'a [u8]>,
    ) -> Result<Reply<'t>> {
        self.flags.take(CursorFlags::KEY_GONE);
        let result = match op {
            MDB_SET => self.find(key()?).map(|()| Reply::Value),
            MDB_SET_KEY => self.find(key()?).map(|()| Reply::Entry),
            MDB_SET_RANGE => self.find_range(key()?).map(|()| Reply::Entry),
            _ => {
                let value = value()?;
                require(self.properties.has_duplicates, INCOMPATIBLE)?;
                self.find_value(key()?, value, op == MDB_GET_BOTH).map(|()| Reply::Value)
            }
        };
        self.note_damage(result)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn note_damage<T>(&mut self, result: Result<T>) -> Result<T> {
        if matches!(result, Err(DAMAGED)) {
            self.at.unplace();
            self.flags = CursorFlags::LOST;
        }
        result
    }

    #[inline(never)]
    fn step(&mut self, op: c_uint) -> Result<Reply<'t>> {
        let (is_key_gone, is_placed) = (self.flags.take(CursorFlags::KEY_GONE), self.at.own.is_placed());
        match op {
            MDB_FIRST => self.first(),
            MDB_LAST => self.last(),
            _ if self.flags.has(CursorFlags::LOST) => Err(DAMAGED),
            MDB_NEXT | MDB_NEXT_DUP | MDB_NEXT_NODUP => self.forwards(op, is_key_gone),
            MDB_PREV | MDB_PREV_DUP | MDB_PREV_NODUP => self.backwards(op),
            MDB_GET_CURRENT | MDB_FIRST_DUP | MDB_LAST_DUP | MDB_GET_MULTIPLE if !is_placed => {
                Err(INVALID_ARGUMENT)
            }
            MDB_GET_CURRENT => return require(self.at.key().is_some(), NOT_FOUND).map(|()| Reply::Current),
            MDB_FIRST_DUP | MDB_LAST_DUP => return self.first_or_last_value(op == MDB_FIRST_DUP),
            MDB_GET_MULTIPLE | MDB_NEXT_MULTIPLE | MDB_PREV_MULTIPLE => return self.run(op, is_key_gone),
            _ => Err(INVALID_ARGUMENT),
        }
        .map(|()| Reply::Entry)
    }

    /// Returns the value for `MDB_GET_CURRENT`.
    pub fn current_value(&mut self) -> Result<&'t [u8]> {
        self.flags.take(CursorFlags::VALUE_DUE);
        self.check_on_value()?;
        self.at.value()
    }

    /// Fails for a cursor that is on a key, but on none of its duplicates.
    #[inline]
    pub fn check_on_value(&self) -> Result {
        require(!self.flags.has(CursorFlags::OUTSIDE_VALUES), INVALID_ARGUMENT)?;
        require(!self.flags.has(CursorFlags::PAST_VALUES), NOT_FOUND)
    }

    fn can_search(&self) -> bool {
        !self.properties.lacks_key_order
    }

    /// Returns whether the cursor is on a key that has several values. LMDB keeps an only value as it would in a
    /// table without duplicates, so its cursor has no second place there.
    #[inline]
    pub fn has_several(&self) -> Result<bool> {
        Ok(self.properties.has_duplicates && self.at.own.has_other_values()?)
    }

    /// Sets `flags` if the cursor's key has several values.
    #[inline]
    pub fn set_flags_if_several(&mut self, flags: CursorFlags) -> Result {
        if self.has_several()? {
            self.flags.set(flags);
        }
        Ok(())
    }

    /// Ends a move that starts from nowhere. In an empty table no cursor is placed.
    #[inline]
    fn arrive(&mut self, is_on_entry: bool) -> Result {
        if !is_on_entry && self.at.len() == 0 {
            self.at.unplace();
            self.flags.take(CursorFlags::LOST | CursorFlags::BOOKMARKED);
        } else {
            self.flags = self.flags.only(CursorFlags::KEY_GONE);
        }
        require(is_on_entry, NOT_FOUND)
    }

    fn first(&mut self) -> Result {
        self.at.seek_rank(0).and_then(|found| self.arrive(found))
    }

    pub fn last(&mut self) -> Result {
        self.at.last().and_then(|found| self.arrive(found))?;
        self.flags.set(CursorFlags::LAST_KEY);
        self.set_flags_if_several(CursorFlags::LAST_VALUE)
    }

    /// Goes to the first entry that is not below a key, or one of its duplicates. Returns whether there is one.
    #[inline]
    fn seek(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<bool> {
        self.properties.check_search(key)?;
        self.at.seek(key, value).map(|found| self.arrive(found).is_ok())
    }

    #[inline]
    pub fn has_key(&self, key: &[u8]) -> bool {
        self.at.key().is_some_and(|own| self.at.own.table().compare_keys(key, own).is_eq())
    }

    #[inline]
    fn find_range(&mut self, key: &[u8]) -> Result {
        let meets_end = self.flags.has(CursorFlags::LAST_KEY) || !self.at.own.is_placed();
        if self.seek(key, None)? {
            return Ok(());
        }
        if meets_end && self.at.own.is_placed() {
            self.flags.set(CursorFlags::LAST_KEY);
        }
        Err(NOT_FOUND)
    }

    pub fn find(&mut self, key: &[u8]) -> Result {
        let before = self.flags;
        if self.seek(key, None)? && self.has_key(key) { Ok(()) } else { self.miss_key(before) }
    }

    pub fn find_value(&mut self, key: &[u8], value: &[u8], is_exact: bool) -> Result {
        require(!self.properties.lacks_value_order, INCOMPATIBLE)?;
        let before = self.flags;
        if self.seek(key, Some(value))? && self.has_key(key) {
            let table = self.at.own.table();
            return require(!is_exact || table.compare_values(value, self.at.value()?).is_eq(), NOT_FOUND);
        }
        if self.at.own.is_placed() && self.back_to_key(|lmdb_cursor| lmdb_cursor.has_key(key))? {
            return self.set_flags_if_several(CursorFlags::PAST_VALUES).and(Err(NOT_FOUND));
        }
        self.miss_key(before)
    }

    /// Ends a search for a key that is not there. One that lies outside all keys leaves `LAST_KEY` as it was `before`.
    #[inline]
    fn miss_key(&mut self, before: CursorFlags) -> Result {
        if before.has(CursorFlags::LAST_KEY) && (self.at.key().is_none() || self.at.rank()? == 0) {
            self.flags.set(CursorFlags::LAST_KEY);
        }
        self.set_flags_if_several(CursorFlags::OUTSIDE_VALUES).and(Err(NOT_FOUND))
    }

    /// From the first entry after a key, goes back to its last duplicate. Returns whether it has any.
    pub fn back_to_key(&mut self, is_on_key: impl FnOnce(&Self) -> bool) -> Result<bool> {
        let has_values = self.at.retreat()? && is_on_key(self);
        if !has_values {
            self.at.advance()?;
        }
        Ok(has_values)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_entry(&mut self) -> Result {
        if self.at.advance()? { Ok(()) } else { self.step_back(CursorFlags::LAST_KEY) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn previous_entry(&mut self) -> Result {
        let left = self.at.own.key();
        if !self.at.retreat()? {
            return self.step_on();
        }
        // All entries of a key have the same bytes for it.
        let is_other_key = self.properties.has_duplicates && self.at.own.key() != left;
        if is_other_key { self.set_flags_if_several(CursorFlags::LAST_VALUE) } else { Ok(()) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_value(&mut self) -> Result {
        if self.at.own.next_value()? { Ok(()) } else { self.step_back(CursorFlags::NONE) }
    }

    /// Undoes a step forwards that ended in the gap after a key, and sets `flags`.
    #[inline(never)]
    fn step_back(&mut self, flags: CursorFlags) -> Result {
        self.at.retreat()?;
        self.flags.set(flags);
        self.set_flags_if_several(CursorFlags::LAST_VALUE).and(Err(NOT_FOUND))
    }

    #[inline(never)]
    fn step_on(&mut self) -> Result {
        self.at.advance().and(Err(NOT_FOUND))
    }

    fn other_key(&mut self, is_forwards: bool) -> Result {
        let (mut moved, search) = (self.at.own.clone(), self.can_search());
        if !if is_forwards { moved.next_key(search) } else { moved.prev_key(search) }? {
            self.flags.set(if is_forwards { CursorFlags::LAST_KEY } else { CursorFlags::NONE });
            return Err(NOT_FOUND);
        }
        (self.at.own, self.flags) = (moved, CursorFlags::NONE);
        if is_forwards { Ok(()) } else { self.set_flags_if_several(CursorFlags::LAST_VALUE) }
    }

    /// The cursor is on an entry.
    pub fn is_on_last_key(&self) -> Result<bool> {
        match self.properties.has_duplicates {
            true => Ok(!self.at.own.clone().next_key(self.can_search())?),
            false => Ok(self.at.rank()? + 1 == self.at.len()),
        }
    }

    fn forwards(&mut self, op: c_uint, is_key_gone: bool) -> Result {
        require(!(is_key_gone && op == MDB_NEXT_DUP), NOT_FOUND)?;
        if !self.at.own.is_placed() {
            return self.first();
        }
        if self.at.key().is_none() || self.flags.has(CursorFlags::LAST_KEY) && self.is_on_last_key()? {
            self.flags.set(CursorFlags::LAST_KEY);
            return Err(NOT_FOUND);
        }
        self.flags.take(CursorFlags::LAST_KEY);
        if !self.properties.has_duplicates {
            self.flags = CursorFlags::NONE;
            return if is_key_gone { Ok(()) } else { self.next_entry() };
        }
        if op != MDB_NEXT_NODUP {
            match self.forwards_in_key() {
                Err(NOT_FOUND) if op == MDB_NEXT => {}
                result => return result,
            }
        }
        if is_key_gone { self.enter_values(true) } else { self.other_key(true) }
    }

    fn forwards_in_key(&mut self) -> Result {
        if self.flags.has(CursorFlags::OUTSIDE_VALUES) {
            return self.enter_values(true);
        }
        if self.flags.has(CursorFlags::PAST_VALUES)
            || self.flags.has(CursorFlags::LAST_VALUE) && !self.at.own.clone().next_value()?
        {
            self.flags.set(CursorFlags::LAST_VALUE);
            return Err(NOT_FOUND);
        }
        let flags = std::mem::take(&mut self.flags);
        let is_due =
            flags.has(CursorFlags::VALUE_GONE) || flags.has(CursorFlags::NEW_KEY) && self.has_several()?;
        if is_due { Ok(()) } else { self.next_value() }
    }

    fn backwards(&mut self, op: c_uint) -> Result {
        if self.at.key().is_none() {
            return self.last().map(|()| _ = self.flags.take(CursorFlags::LAST_KEY));
        }
        let has_duplicates = self.properties.has_duplicates;
        match op {
            MDB_PREV_NODUP if has_duplicates => {
                self.flags.take(CursorFlags::LAST_KEY);
                self.other_key(false)
            }
            _ if self.flags.has(CursorFlags::PAST_VALUES) => self.enter_values(false),
            _ if self.flags.has(CursorFlags::OUTSIDE_VALUES) => {
                self.enter_values(true).and_then(|()| self.backwards(op))
            }
            MDB_PREV_DUP if has_duplicates => {
                let has_moved = self.at.own.prev_value()?;
                self.flags =
                    if has_moved { CursorFlags::NONE } else { self.flags.only(CursorFlags::LAST_KEY) };
                if has_moved { Ok(()) } else { self.step_on() }
            }
            _ => {
                self.flags = CursorFlags::NONE;
                self.previous_entry()
            }
        }
    }

    /// Goes to the first or the last duplicate of the cursor's key, and clears all flags.
    fn enter_values(&mut self, is_first: bool) -> Result {
        self.flags = CursorFlags::NONE;
        self.end_of_key(is_first)
    }

    /// Goes to the first or the last duplicate of the cursor's key, and leaves the flags as they are.
    pub fn end_of_key(&mut self, is_first: bool) -> Result {
        let (search, own) = (self.can_search(), &mut self.at.own);
        require(if is_first { own.first_value(search) } else { own.last_value(search) }?, NOT_FOUND)
    }

    fn first_or_last_value(&mut self, is_first: bool) -> Result<Reply<'t>> {
        self.check_among_values()?;
        // A key that has just lost a duplicate keeps the form for several in LMDB.
        let has_several =
            self.flags.has(CursorFlags::VALUE_GONE | CursorFlags::PAST_VALUES) || self.has_several()?;
        self.end_of_key(is_first)?;
        self.flags.take(CursorFlags::PAST_VALUES | CursorFlags::LAST_VALUE);
        self.flags.set(if has_several && !is_first { CursorFlags::LAST_VALUE } else { CursorFlags::NONE });
        Ok(if has_several { Reply::Value } else { Reply::Entry })
    }

    /// Begins an operation on all duplicates of the cursor's key.
    fn check_among_values(&mut self) -> Result {
        require(self.properties.has_duplicates, INCOMPATIBLE)?;
        require(self.at.own.is_placed(), INVALID_ARGUMENT)?;
        require(self.at.key().is_some(), NOT_FOUND)?;
        self.flags.take(CursorFlags::LAST_KEY);
        require(!self.flags.has(CursorFlags::OUTSIDE_VALUES), INVALID_ARGUMENT)
    }

    fn run(&mut self, op: c_uint, is_key_gone: bool) -> Result<Reply<'t>> {
        require(self.properties.is_fixed_width, INCOMPATIBLE)?;
        let has_key = op == MDB_NEXT_MULTIPLE || !self.at.own.is_placed();
        if op == MDB_NEXT_MULTIPLE {
            self.forwards(MDB_NEXT_DUP, is_key_gone)?;
        } else if !self.at.own.is_placed() {
            self.last()?;
        }
        let is_outside = self.at.key().is_none() || self.flags.has(CursorFlags::OUTSIDE_VALUES);
        if op == MDB_GET_MULTIPLE && (is_outside || self.flags.has(CursorFlags::LAST_VALUE)) {
            return Ok(Reply::Nothing);
        }
        require(!is_outside, NOT_FOUND)?;
        if self.flags.has(CursorFlags::PAST_VALUES) {
            self.end_of_key(false)?;
        }
        if op == MDB_PREV_MULTIPLE {
            let mut moved = self.at.own.clone();
            moved.first_in_block();
            require(moved.prev_value()?, NOT_FOUND)?;
            (self.at.own, self.flags) = (moved, CursorFlags::NONE);
        }
        self.flags.take(CursorFlags::PAST_VALUES);
        Ok(Reply::Block { values: self.at.own.take_block()?, has_key })
    }

    /// Does `mdb_cursor_count`.
    pub fn count(&mut self) -> Result<u64> {
        self.check_among_values().and_then(|()| self.count_values())
    }

    /// Returns the number of duplicates of the key that the cursor is on.
    pub fn count_values(&self) -> Result<u64> {
        require(self.at.own.key().is_some(), NOT_FOUND)?;
        Ok(self.at.own.count_values(self.can_search())?)
    }
}
