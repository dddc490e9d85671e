//! A read cursor's place, kept while its transaction is reset.
//!
//! Programs reset and renew a transaction between two steps of a cursor, and do not renew the cursor. The old
//! snapshot's pages may have been reused by then, so the entry is copied before the snapshot is released.

use crate::code::{INCOMPATIBLE, Result, require};
use crate::mark::{Mark, Removal};
use crate::walker::Walker;

#[derive(Default)]
pub struct Bookmark {
    /// The number of entries before the cursor. It is `None` for a cursor that had no place.
    rank: Option<u64>,
    mark: Mark,
    /// The commit that the cursor was reading.
    commit: u64,
    /// The key, followed by the value if that is a duplicate.
    entry: Vec<u8>,
    /// This is `None` for a cursor after the last entry.
    key_len: Option<usize>,
}

impl Bookmark {
    pub fn clear(&mut self) {
        (self.rank, self.mark) = (None, Mark::NONE);
    }

    pub fn save(&mut self, walker: &Walker<'_>, commit: u64) {
        (self.rank, self.mark, self.commit) = (None, walker.mark, commit);
        if walker.at.own.is_placed() && self.copy_place(walker).is_err() {
            self.mark = Mark::LOST;
        }
    }

    fn copy_place(&mut self, walker: &Walker<'_>) -> Result {
        let key = walker.at.key();
        self.entry.clear();
        self.entry.extend_from_slice(key.unwrap_or_default());
        if key.is_some() && walker.traits.has_duplicates {
            self.entry.extend_from_slice(walker.at.value()?);
        }
        (self.key_len, self.rank) = (key.map(<[u8]>::len), Some(walker.at.rank()?));
        Ok(())
    }

    /// Takes an unplaced cursor of a later snapshot to the saved entry. If that has been deleted, the cursor stands as
    /// a write cursor would after the delete.
    pub fn restore(&self, walker: &mut Walker<'_>, commit: u64) -> Result {
        walker.mark = self.mark;
        let Some(rank) = self.rank.filter(|_| walker.at.len() > 0) else {
            walker.mark = self.mark.only(Mark::LOST);
            return Ok(());
        };
        if commit != self.commit {
            // The table may have grown past the ends that the cursor has met.
            walker.mark.take(Mark::ENDS);
        }
        let Some(key_len) = self.key_len else { return walker.at.seek_rank(walker.at.len()).map(drop) };
        let (key, value) = self.entry.split_at(key_len);
        let value = walker.traits.has_duplicates.then_some(value);
        // An entry that has kept its rank is found without a comparator.
        if walker.at.seek_rank(rank.min(walker.at.len()))?
            && walker.at.key() == Some(key)
            && (value.is_none() || value == Some(walker.at.value()?))
        {
            return Ok(());
        }
        require(!walker.traits.lacks_key_order && !walker.traits.lacks_value_order, INCOMPATIBLE)?;
        walker.at.seek(key, value)?;
        let table = walker.at.own.table();
        let removal = match (walker.has_key(key), value) {
            (true, Some(value)) if table.compare_values(value, walker.at.value()?).is_ne() => Removal::Value,
            (true, _) => return Ok(()),
            (false, Some(_)) if walker.back_to_key(|walker| walker.has_key(key))? => Removal::LastValue,
            (false, _) if walker.has_several()? => Removal::KeyBeforeSeveral,
            (false, _) if walker.at.key().is_some() => Removal::Key,
            (false, _) => Removal::LastKey,
        };
        walker.mark = walker.mark.after(removal);
        Ok(())
    }
}
