//! What a cursor remembers beside the entry that it is on.
//!
//! LMDB's cursor is a place among the keys and another among one key's duplicates. Each has a flag for a delete and a
//! flag for the end, and each call clears only some of the four. Programs depend on the answers that follow, so a
//! [`Mark`] has the same flags, and they last as long as they do in a table of one page.

use std::ffi::c_uint;
use std::ops::BitOr;

use crate::abi::*;

/// A set of the flags below.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark(u16);

/// What a delete has taken from under a cursor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    /// A duplicate, and the key has a later one.
    Value,
    /// The last duplicate of a key that has earlier ones.
    LastValue,
    /// A key, and the next key has one value.
    Key,
    /// A key, and the next key has several values.
    KeyBeforeSeveral,
    /// The last key of a table that has earlier ones.
    LastKey,
    /// The only key of the table.
    OnlyKey,
    /// The whole table, by `mdb_drop`.
    Table,
}

impl Mark {
    pub const NONE: Mark = Mark(0);
    /// The cursor's key was deleted, so a step to the next key stays on this one. Any `mdb_cursor_get` clears it.
    pub const KEY_GONE: Mark = Mark(1);
    /// The cursor's duplicate was deleted, so a step to the next duplicate stays on this one.
    pub const VALUE_GONE: Mark = Mark(1 << 1);
    /// A delete brought the cursor to a key with one value. That counts as `VALUE_GONE` once the key has more.
    pub const NEW_KEY: Mark = Mark(1 << 2);
    /// The cursor is on this key, and after all its duplicates.
    pub const PAST_VALUES: Mark = Mark(1 << 3);
    /// The cursor is on this key, but has no place among its duplicates.
    pub const OUTSIDE_VALUES: Mark = Mark(1 << 4);
    /// The cursor has met the end of the table. While its key is the last, it takes no step forwards.
    pub const LAST_KEY: Mark = Mark(1 << 5);
    /// The cursor has met the end of its key's duplicates.
    pub const LAST_VALUE: Mark = Mark(1 << 6);
    /// The cursor met the end of a table that is now empty. It is `LAST_KEY` again if it puts the first entry.
    pub const EMPTIED: Mark = Mark(1 << 7);
    /// A move met damage. Steps fail too, since they would start again from one end, or skip entries.
    pub const LOST: Mark = Mark(1 << 8);
    /// The cursor's transaction has been renewed, and its place is still in its bookmark.
    pub const BOOKMARKED: Mark = Mark(1 << 9);

    /// The flags that say that the cursor is on no duplicate of its key.
    pub const OFF_VALUES: Mark = Mark(Mark::PAST_VALUES.0 | Mark::OUTSIDE_VALUES.0);
    /// The flags that hold back a step to the next duplicate.
    pub const VALUE_DUE: Mark = Mark(Mark::VALUE_GONE.0 | Mark::NEW_KEY.0);
    /// The flags for either end.
    pub const ENDS: Mark = Mark(Mark::LAST_KEY.0 | Mark::LAST_VALUE.0);

    /// Returns whether any of `flags` is set.
    #[inline]
    pub fn has(self, flags: Mark) -> bool {
        self.0 & flags.0 != 0
    }

    #[inline]
    pub fn only(self, flags: Mark) -> Mark {
        Mark(self.0 & flags.0)
    }

    #[inline]
    pub fn set(&mut self, flags: Mark) {
        self.0 |= flags.0;
    }

    /// Clears `flags`, and returns whether any was set.
    #[inline]
    pub fn take(&mut self, flags: Mark) -> bool {
        let had = self.has(flags);
        self.0 &= !flags.0;
        had
    }

    /// Returns the mark of a cursor whose entry has been removed.
    #[inline]
    pub fn after(self, removal: Removal) -> Mark {
        let on_same_key = self.only(Mark::KEY_GONE | Mark::ENDS) | Mark::VALUE_GONE;
        match removal {
            Removal::Value | Removal::LastValue if self.has(Mark::OFF_VALUES) => self,
            Removal::Value => on_same_key,
            Removal::LastValue => on_same_key | Mark::PAST_VALUES | Mark::LAST_VALUE,
            Removal::Key if !self.has(Mark::LAST_KEY) => Mark::KEY_GONE | Mark::NEW_KEY,
            Removal::KeyBeforeSeveral if !self.has(Mark::LAST_KEY) => Mark::KEY_GONE | Mark::VALUE_GONE,
            Removal::KeyBeforeSeveral => Mark::KEY_GONE | Mark::LAST_KEY | Mark::OUTSIDE_VALUES,
            Removal::Key | Removal::LastKey => Mark::KEY_GONE | Mark::LAST_KEY,
            Removal::OnlyKey if self.has(Mark::LAST_KEY) => Mark::KEY_GONE | Mark::EMPTIED,
            Removal::OnlyKey => Mark::KEY_GONE,
            Removal::Table => self.only(Mark::KEY_GONE),
        }
    }

    /// Does `op` for a cursor that is on an entry, if the flags alone show that `op` returns that entry.
    /// Returns whether it did.
    #[inline]
    pub fn stay(&mut self, op: c_uint, wants_value: bool) -> bool {
        let stays = match op {
            MDB_GET_CURRENT => !self.has(Mark::OFF_VALUES),
            MDB_NEXT => {
                *self == Mark::KEY_GONE | Mark::NEW_KEY
                    || *self | Mark::KEY_GONE == Mark::KEY_GONE | Mark::VALUE_GONE
            }
            MDB_NEXT_DUP => *self == Mark::VALUE_GONE,
            _ => false,
        };
        if stays {
            let spares_values = op == MDB_GET_CURRENT && !wants_value;
            self.take(if spares_values { Mark::KEY_GONE } else { Mark::KEY_GONE | Mark::VALUE_DUE });
        }
        stays
    }
}

impl BitOr for Mark {
    type Output = Mark;

    #[inline]
    fn bitor(self, other: Mark) -> Mark {
        Mark(self.0 | other.0)
    }
}
