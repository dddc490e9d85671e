//! The operations of `mdb_cursor_get`, and the places where LMDB leaves a cursor.
//!
//! Between calls a cursor is unplaced, on an entry, or after the last. A step that fails leaves it where it
//! was, and a search that fails leaves it on the entry that follows.

use std::ffi::c_uint;

use mdbx_store::raw::Table;

use crate::abi::*;
use crate::code::{DAMAGED, INCOMPATIBLE, INVALID_ARGUMENT, NOT_FOUND, Result, require};
use crate::listing::Listed;
use crate::merged::Merged;
use crate::table::Traits;

/// How a cursor stands to the entry that it is on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mark {
    #[default]
    On,
    /// Its own key was deleted, so a step forwards gives this entry.
    KeyGone,
    /// Its own duplicate was deleted, and this is the next of the same key.
    ValueGone,
    /// It is after all duplicates of this entry's key.
    PastValues,
    /// A move met damage. Steps fail too, since they would start again from one end, or skip entries.
    Lost,
}

/// What an operation gives back.
pub enum Reply<'t> {
    Entry,
    /// The caller's key is left as it is.
    Value,
    /// The key, and these duplicates side by side.
    Run(&'t [u8]),
}

pub struct Walker<'t> {
    pub at: Merged<'t>,
    pub mark: Mark,
    pub traits: Traits,
}

impl<'t> Walker<'t> {
    #[inline]
    pub fn new(table: Table<'t>, listed: &'t [Listed], traits: Traits) -> Walker<'t> {
        Walker { at: Merged::new(table, listed), mark: Mark::On, traits }
    }

    /// Most steps of a scan. Gives `None`, and stays, if this one takes any more than its own leaf or run.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn step_nearby(&mut self, forwards: bool) -> Option<(&'t [u8], &'t [u8])> {
        if self.mark == Mark::On && !self.at.has_listed() { self.at.own.step_nearby(forwards) } else { None }
    }

    /// An operation that takes no key.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn apply(&mut self, op: c_uint) -> Result<Reply<'t>> {
        let is_on_entry = self.mark == Mark::On && self.at.own.key().is_some();
        let result = match op {
            MDB_NEXT if is_on_entry => self.next_entry().map(|()| Reply::Entry),
            MDB_PREV if is_on_entry => self.previous_entry().map(|()| Reply::Entry),
            MDB_NEXT_DUP if is_on_entry && self.traits.has_duplicates => {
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
        let result = match op {
            MDB_SET => self.find(key()?).map(|()| Reply::Value),
            MDB_SET_KEY => self.find(key()?).map(|()| Reply::Entry),
            MDB_SET_RANGE => self.seek(key()?, None).map(|()| Reply::Entry),
            _ => {
                let value = value()?;
                require(self.traits.has_duplicates, INCOMPATIBLE)?;
                self.find_value(key()?, value, op == MDB_GET_BOTH).map(|()| Reply::Value)
            }
        };
        self.note_damage(result)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn note_damage<T>(&mut self, result: Result<T>) -> Result<T> {
        if matches!(result, Err(DAMAGED)) {
            self.at.unplace();
            self.mark = Mark::Lost;
        }
        result
    }

    #[inline(never)]
    fn step(&mut self, op: c_uint) -> Result<Reply<'t>> {
        let (mark, is_placed) = (std::mem::take(&mut self.mark), self.at.own.is_placed());
        let result = match op {
            MDB_FIRST => self.first(),
            MDB_LAST => self.last(),
            _ if mark == Mark::Lost => Err(DAMAGED),
            MDB_NEXT | MDB_NEXT_DUP | MDB_NEXT_NODUP => self.forwards(op, mark),
            MDB_PREV | MDB_PREV_DUP | MDB_PREV_NODUP => self.backwards(op, mark),
            MDB_GET_CURRENT | MDB_FIRST_DUP | MDB_LAST_DUP | MDB_GET_MULTIPLE if !is_placed => {
                Err(INVALID_ARGUMENT)
            }
            MDB_GET_CURRENT => require(self.at.key().is_some() && mark != Mark::PastValues, NOT_FOUND),
            MDB_FIRST_DUP | MDB_LAST_DUP => self.end_of_key(op == MDB_FIRST_DUP),
            MDB_GET_MULTIPLE | MDB_NEXT_MULTIPLE | MDB_PREV_MULTIPLE => match self.go_to_run(op, mark) {
                Ok(()) => return Ok(Reply::Run(self.at.own.take_run()?)),
                Err(code) => Err(code),
            },
            _ => Err(INVALID_ARGUMENT),
        };
        if result.is_err() && mark == Mark::PastValues {
            self.mark = mark;
        }
        result.map(|()| Reply::Entry)
    }

    fn can_search(&self) -> bool {
        !self.traits.lacks_key_order
    }

    /// Ends a move that starts from nowhere. In an empty table no cursor is placed.
    #[inline]
    fn arrive(&mut self, is_on_entry: bool) -> Result {
        self.mark = Mark::On;
        if !is_on_entry && self.at.len() == 0 {
            self.at.unplace();
        }
        require(is_on_entry, NOT_FOUND)
    }

    fn first(&mut self) -> Result {
        self.at.seek_rank(0).and_then(|found| self.arrive(found))
    }

    pub fn last(&mut self) -> Result {
        self.at.last().and_then(|found| self.arrive(found))
    }

    #[inline]
    fn seek(&mut self, key: &[u8], value: Option<&[u8]>) -> Result {
        self.traits.check_search(key)?;
        self.at.seek(key, value).and_then(|found| self.arrive(found))
    }

    #[inline]
    pub fn has_key(&self, key: &[u8]) -> bool {
        self.at.key().is_some_and(|own| self.at.own.table().compare_keys(key, own).is_eq())
    }

    pub fn find(&mut self, key: &[u8]) -> Result {
        self.seek(key, None)?;
        require(self.has_key(key), NOT_FOUND)
    }

    pub fn find_value(&mut self, key: &[u8], value: &[u8], is_exact: bool) -> Result {
        require(!self.traits.lacks_value_order, INCOMPATIBLE)?;
        match self.seek(key, Some(value)) {
            Ok(()) if self.has_key(key) => require(
                !is_exact || self.at.own.table().compare_values(value, self.at.value()?).is_eq(),
                NOT_FOUND,
            ),
            Ok(()) | Err(NOT_FOUND) if self.at.own.is_placed() => {
                self.stay_with_key(|walker| walker.has_key(key))?;
                Err(NOT_FOUND)
            }
            result => result,
        }
    }

    /// From the first entry after a key, goes back to stand past its duplicates if it has any.
    pub fn stay_with_key(&mut self, is_on_key: impl FnOnce(&Self) -> bool) -> Result<bool> {
        let has_values = self.at.retreat()? && is_on_key(self);
        if has_values {
            self.mark = Mark::PastValues;
        } else {
            self.at.advance()?;
        }
        Ok(has_values)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_entry(&mut self) -> Result {
        if self.at.advance()? { Ok(()) } else { self.step_back() }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn previous_entry(&mut self) -> Result {
        if self.at.retreat()? { Ok(()) } else { self.step_on() }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_value(&mut self) -> Result {
        if self.at.own.next_value()? { Ok(()) } else { self.step_back() }
    }

    /// Undoes a step forwards that ended in a gap.
    #[inline(never)]
    fn step_back(&mut self) -> Result {
        self.at.retreat().and(Err(NOT_FOUND))
    }

    #[inline(never)]
    fn step_on(&mut self) -> Result {
        self.at.advance().and(Err(NOT_FOUND))
    }

    fn other_key(&mut self, is_forwards: bool) -> Result {
        let (mut moved, search) = (self.at.own.clone(), self.can_search());
        require(if is_forwards { moved.next_key(search) } else { moved.prev_key(search) }?, NOT_FOUND)?;
        self.at.own = moved;
        Ok(())
    }

    fn forwards(&mut self, op: c_uint, mark: Mark) -> Result {
        if self.at.key().is_none() {
            return if self.at.own.is_placed() { Err(NOT_FOUND) } else { self.first() };
        }
        match (op, mark) {
            (MDB_NEXT_DUP, Mark::KeyGone | Mark::PastValues) => Err(NOT_FOUND),
            (_, Mark::KeyGone) | (MDB_NEXT | MDB_NEXT_DUP, Mark::ValueGone) => Ok(()),
            _ if !self.traits.has_duplicates => self.next_entry(),
            (MDB_NEXT_NODUP, _) | (_, Mark::PastValues) => self.other_key(true),
            (MDB_NEXT_DUP, _) => self.next_value(),
            _ => self.next_entry(),
        }
    }

    fn backwards(&mut self, op: c_uint, mark: Mark) -> Result {
        match (op, mark) {
            _ if self.at.key().is_none() => self.last(),
            _ if !self.traits.has_duplicates => self.previous_entry(),
            (MDB_PREV_NODUP, _) => self.other_key(false),
            (_, Mark::PastValues) => self.end_of_key(false),
            (MDB_PREV_DUP, _) if self.at.own.prev_value()? => Ok(()),
            (MDB_PREV_DUP, _) => self.step_on(),
            _ => self.previous_entry(),
        }
    }

    pub fn end_of_key(&mut self, is_first: bool) -> Result {
        require(self.traits.has_duplicates, INCOMPATIBLE)?;
        let (search, own) = (self.can_search(), &mut self.at.own);
        require(if is_first { own.first_value(search) } else { own.last_value(search) }?, NOT_FOUND)
    }

    fn go_to_run(&mut self, op: c_uint, mark: Mark) -> Result {
        require(self.traits.is_fixed_width, INCOMPATIBLE)?;
        if op == MDB_NEXT_MULTIPLE {
            return self.forwards(MDB_NEXT_DUP, mark);
        }
        if !self.at.own.is_placed() {
            self.last()?;
        } else if mark == Mark::PastValues {
            self.end_of_key(false)?;
        }
        require(self.at.key().is_some(), NOT_FOUND)?;
        if op == MDB_PREV_MULTIPLE {
            let mut moved = self.at.own.clone();
            moved.first_in_run();
            require(moved.prev_value()?, NOT_FOUND)?;
            self.at.own = moved;
        }
        Ok(())
    }

    /// The duplicates of the current key.
    pub fn count(&self) -> Result<u64> {
        require(self.traits.has_duplicates, INCOMPATIBLE)?;
        require(self.at.own.is_placed(), INVALID_ARGUMENT)?;
        let mut cursor = self.at.own.clone();
        require(cursor.first_value(self.can_search())?, NOT_FOUND)?;
        let first = cursor.rank()?;
        cursor.last_value(self.can_search())?;
        Ok(cursor.rank()?.saturating_sub(first) + 1)
    }
}
