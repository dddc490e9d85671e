//! A read cursor's place, kept while its transaction is reset.
//!
//! Programs reset and renew a transaction between two steps of a cursor, and do not renew the cursor. The old
//! snapshot's pages may have been reused by then, so the entry is copied before the snapshot is released.

use crate::code::{INCOMPATIBLE, Result, require};
use crate::cursor_flags::{CursorFlags, Removal};
use crate::lmdb_cursor::LmdbCursor;

#[derive(Default)]
pub struct Bookmark {
    /// The number of entries before the cursor. It is `None` for a cursor that had no place.
    rank: Option<u64>,
    flags: CursorFlags,
    /// The commit that the cursor was reading.
    commit: u64,
    /// The key, followed by the value if that is a duplicate.
    entry: Vec<u8>,
    /// This is `None` for a cursor after the last entry.
    key_len: Option<usize>,
}

impl Bookmark {
    pub fn clear(&mut self) {
        (self.rank, self.flags) = (None, CursorFlags::NONE);
    }

    pub fn save(&mut self, lmdb_cursor: &LmdbCursor<'_>, commit: u64) {
        (self.rank, self.flags, self.commit) = (None, lmdb_cursor.flags, commit);
        if lmdb_cursor.at.own.is_placed() && self.copy_place(lmdb_cursor).is_err() {
            self.flags = CursorFlags::LOST;
        }
    }

    fn copy_place(&mut self, lmdb_cursor: &LmdbCursor<'_>) -> Result {
        let key = lmdb_cursor.at.key();
        self.entry.clear();
        self.entry.extend_from_slice(key.unwrap_or_default());
        if key.is_some() && lmdb_cursor.properties.has_duplicates {
            self.entry.extend_from_slice(lmdb_cursor.at.value()?);
        }
        (self.key_len, self.rank) = (key.map(<[u8]>::len), Some(lmdb_cursor.at.rank()?));
        Ok(())
    }

    /// Takes an unplaced cursor of a later snapshot to the saved entry. If that has been deleted, the cursor stands as
    /// a write cursor would after the delete.
    pub fn restore(&self, lmdb_cursor: &mut LmdbCursor<'_>, commit: u64) -> Result {
        lmdb_cursor.flags = self.flags;
        let Some(rank) = self.rank.filter(|_| lmdb_cursor.at.len() > 0) else {
            lmdb_cursor.flags = self.flags.only(CursorFlags::LOST);
            return Ok(());
        };
        if commit != self.commit {
            // The table may have grown past the ends that the cursor has met.
            lmdb_cursor.flags.take(CursorFlags::ENDS);
        }
        let Some(key_len) = self.key_len else {
            return lmdb_cursor.at.seek_rank(lmdb_cursor.at.len()).map(drop);
        };
        let (key, value) = self.entry.split_at(key_len);
        let value = lmdb_cursor.properties.has_duplicates.then_some(value);
        // An entry that has kept its rank is found without a comparator.
        if lmdb_cursor.at.seek_rank(rank.min(lmdb_cursor.at.len()))?
            && lmdb_cursor.at.key() == Some(key)
            && (value.is_none() || value == Some(lmdb_cursor.at.value()?))
        {
            return Ok(());
        }
        require(
            !lmdb_cursor.properties.lacks_key_order && !lmdb_cursor.properties.lacks_value_order,
            INCOMPATIBLE,
        )?;
        lmdb_cursor.at.seek(key, value)?;
        let table = lmdb_cursor.at.own.table();
        let removal = match (lmdb_cursor.has_key(key), value) {
            (true, Some(value)) if table.compare_values(value, lmdb_cursor.at.value()?).is_ne() => {
                Removal::Value
            }
            (true, _) => return Ok(()),
            (false, Some(_)) if lmdb_cursor.back_to_key(|lmdb_cursor| lmdb_cursor.has_key(key))? => {
                Removal::LastValue
            }
            (false, _) if lmdb_cursor.has_several()? => Removal::KeyBeforeSeveral,
            (false, _) if lmdb_cursor.at.key().is_some() => Removal::Key,
            (false, _) => Removal::LastKey,
        };
        lmdb_cursor.flags = lmdb_cursor.flags.after(removal);
        Ok(())
    }
}
