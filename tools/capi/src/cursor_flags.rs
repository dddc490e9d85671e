//! What an LMDB cursor remembers besides the entry that it is on.
//!
//! LMDB's cursor is a place among the keys and another among one key's duplicates. Each has a flag for a delete and a
//! flag for the end, and each call clears only some of the four. Programs depend on the answers that follow, so
//! [`CursorFlags`] has the same flags, and they last as long as they do in an LMDB table of one page.

use std::ffi::c_uint;
use std::ops::BitOr;

use crate::abi::*;

/// A set of the flags below.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct CursorFlags(u16);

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

impl CursorFlags {
    pub const NONE: CursorFlags = CursorFlags(0);
    /// The cursor's key was deleted, so a step to the next key stays on this one. Any `mdb_cursor_get` clears it.
    pub const KEY_GONE: CursorFlags = CursorFlags(1);
    /// The cursor's duplicate was deleted, so a step to the next duplicate stays on this one.
    pub const VALUE_GONE: CursorFlags = CursorFlags(1 << 1);
    /// A delete brought the cursor to a key with one value. That counts as `VALUE_GONE` once the key has more.
    pub const NEW_KEY: CursorFlags = CursorFlags(1 << 2);
    /// The cursor is on this key, and after all its duplicates.
    pub const PAST_VALUES: CursorFlags = CursorFlags(1 << 3);
    /// The cursor is on this key, but has no place among its duplicates.
    pub const OUTSIDE_VALUES: CursorFlags = CursorFlags(1 << 4);
    /// The cursor has met the end of the table. While its key is the last, it takes no step forwards.
    pub const LAST_KEY: CursorFlags = CursorFlags(1 << 5);
    /// The cursor has met the end of its key's duplicates.
    pub const LAST_VALUE: CursorFlags = CursorFlags(1 << 6);
    /// The cursor met the end of a table that is now empty. It is `LAST_KEY` again if it puts the first entry.
    pub const EMPTIED: CursorFlags = CursorFlags(1 << 7);
    /// A move met damage. Steps fail too, since they would start again from one end, or skip entries.
    pub const LOST: CursorFlags = CursorFlags(1 << 8);
    /// The cursor's transaction has been renewed, and its place is still in its bookmark.
    pub const BOOKMARKED: CursorFlags = CursorFlags(1 << 9);

    /// The flags that say that the cursor is on no duplicate of its key.
    pub const OFF_VALUES: CursorFlags =
        CursorFlags(CursorFlags::PAST_VALUES.0 | CursorFlags::OUTSIDE_VALUES.0);
    /// The flags that hold back a step to the next duplicate.
    pub const VALUE_DUE: CursorFlags = CursorFlags(CursorFlags::VALUE_GONE.0 | CursorFlags::NEW_KEY.0);
    /// The flags for either end.
    pub const ENDS: CursorFlags = CursorFlags(CursorFlags::LAST_KEY.0 | CursorFlags::LAST_VALUE.0);

    /// Returns whether any of `flags` is set.
    #[inline]
    pub fn has(self, flags: CursorFlags) -> bool {
        self.0 & flags.0 != 0
    }

    #[inline]
    pub fn only(self, flags: CursorFlags) -> CursorFlags {
        CursorFlags(self.0 & flags.0)
    }

    #[inline]
    pub fn set(&mut self, flags: CursorFlags) {
        self.0 |= flags.0;
    }

    /// Clears `flags`, and returns whether any was set.
    #[inline]
    pub fn take(&mut self, flags: CursorFlags) -> bool {
        let had = self.has(flags);
        self.0 &= !flags.0;
        had
    }

    /// Returns the flags of a cursor whose entry has been removed.
    #[inline]
    pub fn after(self, removal: Removal) -> CursorFlags {
        let on_same_key = self.only(CursorFlags::KEY_GONE | CursorFlags::ENDS) | CursorFlags::VALUE_GONE;
        match removal {
            Removal::Value | Removal::LastValue if self.has(CursorFlags::OFF_VALUES) => self,
            Removal::Value => on_same_key,
            Removal::LastValue => on_same_key | CursorFlags::PAST_VALUES | CursorFlags::LAST_VALUE,
            Removal::Key if !self.has(CursorFlags::LAST_KEY) => CursorFlags::KEY_GONE | CursorFlags::NEW_KEY,
            Removal::KeyBeforeSeveral if !self.has(CursorFlags::LAST_KEY) => {
                CursorFlags::KEY_GONE | CursorFlags::VALUE_GONE
            }
            Removal::KeyBeforeSeveral => {
                CursorFlags::KEY_GONE | CursorFlags::LAST_KEY | CursorFlags::OUTSIDE_VALUES
            }
            Removal::Key | Removal::LastKey => CursorFlags::KEY_GONE | CursorFlags::LAST_KEY,
            Removal::OnlyKey if self.has(CursorFlags::LAST_KEY) => {
                CursorFlags::KEY_GONE | CursorFlags::EMPTIED
            }
            Removal::OnlyKey => CursorFlags::KEY_GONE,
            Removal::Table => self.only(CursorFlags::KEY_GONE),
        }
    }

    /// Does `op` for a cursor that is on an entry, if the flags alone show that `op` returns that entry.
    /// Returns whether it did.
    #[inline]
    pub fn stay(&mut self, op: c_uint, wants_value: bool) -> bool {
        let stays = match op {
            MDB_GET_CURRENT => !self.has(CursorFlags::OFF_VALUES),
            MDB_NEXT => {
                *self == CursorFlags::KEY_GONE | CursorFlags::NEW_KEY
                    || *self | CursorFlags::KEY_GONE == CursorFlags::KEY_GONE | CursorFlags::VALUE_GONE
            }
            MDB_NEXT_DUP => *self == CursorFlags::VALUE_GONE,
            _ => false,
        };
        if stays {
            let spares_values = op == MDB_GET_CURRENT && !wants_value;
            self.take(if spares_values {
                CursorFlags::KEY_GONE
            } else {
                CursorFlags::KEY_GONE | CursorFlags::VALUE_DUE
            });
        }
        stays
    }
}

impl BitOr for CursorFlags {
    type Output = CursorFlags;

    #[inline]
    fn bitor(self, other: CursorFlags) -> CursorFlags {
        CursorFlags(self.0 | other.0)
    }
}
