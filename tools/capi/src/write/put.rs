//! `mdb_put` and `mdb_cursor_put`.

use std::ffi::c_uint;

use mdbx_store::raw::Put;

use super::cursors::CursorId;
use super::state::Writing;
use crate::abi::*;
use crate::code::{BAD_SIZE, Code, INCOMPATIBLE, INVALID_ARGUMENT, KEY_EXISTS, NOT_FOUND, Result, require};
use crate::table::Traits;
use crate::walker::{Mark, Walker};

#[derive(Clone, Copy)]
pub enum Data<'d> {
    Bytes(&'d [u8]),
    /// Room for the caller to fill.
    Reserve(usize),
}

pub enum Stored {
    Done,
    Reserved(MDB_val),
    /// Nothing was stored, since the key has this value.
    Kept(MDB_val),
}

#[inline]
fn check(traits: Traits, max_key: usize, key: &[u8], data: Data<'_>) -> Result {
    require((1..=max_key).contains(&key.len()), BAD_SIZE)?;
    match data {
        Data::Reserve(_) if traits.has_duplicates => Err(INVALID_ARGUMENT),
        Data::Bytes(value) if traits.has_duplicates => require(value.len() <= max_key, BAD_SIZE),
        Data::Bytes(value) => require(value.len() <= u32::MAX as usize, BAD_SIZE),
        Data::Reserve(len) => require(len <= u32::MAX as usize, BAD_SIZE),
    }?;
    traits.check_change()
}

impl Writing<'_> {
    #[inline]
    pub fn put(&mut self, dbi: MDB_dbi, key: &[u8], data: Data<'_>, flags: c_uint) -> Result<Stored> {
        let (max_key, bound) = (self.tables.database.max_key, self.tables.bound(dbi)?);
        let is_simple =
            !bound.is_unsettled && (flags == 0 || flags == MDB_APPEND && !bound.traits.has_duplicates);
        check(bound.traits, max_key, key, data)?;
        match data {
            Data::Bytes(value)
                if is_simple && !self.prepare(dbi, None)? && !self.tables.is_name(dbi, key)? =>
            {
                self.tables.edit(dbi)?.put(
                    key,
                    value,
                    if flags == 0 { Put::Overwrite } else { Put::Append },
                )?;
                Ok(Stored::Done)
            }
            _ => self.with_cursor(dbi, |this, id| this.put_at(id, key, data, flags)),
        }
    }

    pub fn put_at(&mut self, id: CursorId, key: &[u8], data: Data<'_>, flags: c_uint) -> Result<Stored> {
        let (dbi, has) = (self.cursors.get(id).dbi, |flag| flags & flag != 0);
        let bound = self.tables.bound(dbi)?;
        let (traits, is_unsettled) = (bound.traits, bound.is_unsettled);
        check(traits, self.tables.database.max_key, key, data)?;
        let has_others = self.prepare(dbi, Some(id))?;
        if let Some(kept) = self.look_before_put(id, traits, key, data, flags)? {
            return Ok(kept);
        }
        let is_append = has(MDB_APPEND) && !has(MDB_CURRENT);
        if is_unsettled {
            self.settle_layout(dbi, key, data, if is_append { MDB_APPEND } else { flags & MDB_APPENDDUP })?;
        }
        let mode = match () {
            () if is_append => Put::Append,
            () if has(MDB_CURRENT) => Put::Overwrite,
            () if has(if traits.has_duplicates { MDB_NODUPDATA } else { MDB_NOOVERWRITE }) => Put::Insert,
            () => Put::Overwrite,
        };
        let (cursor, mut editor) = (self.cursors.get(id), self.tables.edit(dbi)?);
        let at = cursor.for_change();
        let result = match data {
            // A duplicate that would change its place is the caller's mistake, and no clash of keys.
            Data::Bytes(value) if has(MDB_CURRENT) && !has(MDB_APPENDDUP) => {
                match editor.replace_current(at, key, value) {
                    Err(error) if Code::from(error.clone()) == KEY_EXISTS => return Err(INVALID_ARGUMENT),
                    result => result.map(|()| false),
                }
            }
            Data::Bytes(value) => editor.put_and_go(at, key, value, mode),
            Data::Reserve(len) => editor.reserve_and_go(at, key, len, mode),
        };
        let is_new = match result.map_err(Code::from) {
            Err(KEY_EXISTS) => return self.walk(id, |walker| walker.last()).and(Err(KEY_EXISTS)),
            result => result?,
        };
        cursor.follow_put();
        let stored = match data {
            _ if !is_new && mode == Put::Insert && traits.has_duplicates => return Err(KEY_EXISTS),
            _ if !is_new && mode == Put::Insert => Stored::Kept(self.walk(id, |walker| value_of(walker))?),
            Data::Bytes(_) => Stored::Done,
            Data::Reserve(len) => {
                let room = editor.value_mut(cursor.for_change())?;
                Stored::Reserved(MDB_val { mv_size: len, mv_data: room.as_mut_ptr().cast() })
            }
        };
        if is_new && has_others {
            let rank = self.walk(id, |walker| walker.at.rank())?;
            self.cursors.note_insertion(dbi, Some(id), rank);
        }
        Ok(stored)
    }

    /// Makes the checks that the engine's put does not. A refusal leaves the cursor on the entry in the way.
    #[inline]
    fn look_before_put(
        &mut self,
        id: CursorId,
        traits: Traits,
        key: &[u8],
        data: Data<'_>,
        flags: c_uint,
    ) -> Result<Option<Stored>> {
        let has = |flag| flags & flag != 0;
        let is_name = self.tables.is_name(self.cursors.get(id).dbi, key)?;
        let is_about_key = traits.has_duplicates && has(MDB_NOOVERWRITE | MDB_APPEND | MDB_APPENDDUP);
        if !(is_name || is_about_key || has(MDB_CURRENT)) {
            return Ok(None);
        }
        self.walk(id, |walker| {
            if has(MDB_CURRENT) {
                require(
                    walker.has_key(key) && (walker.mark != Mark::PastValues || has(MDB_APPENDDUP)),
                    INVALID_ARGUMENT,
                )?;
            } else if has(MDB_APPEND) && !is_name {
                let is_taken = found(walker.last())? && walker.has_key(key);
                return require(!is_taken, KEY_EXISTS).map(|()| None);
            } else if (is_name || has(MDB_NOOVERWRITE)) && found(walker.find(key))? && has(MDB_NOOVERWRITE) {
                return value_of(walker).map(|value| Some(Stored::Kept(value)));
            }
            require(!is_name, INCOMPATIBLE)?;
            if let (Data::Bytes(value), true) = (data, traits.has_duplicates && has(MDB_APPENDDUP)) {
                walker.mark = Mark::On;
                walker.at.own.go_after(key)?;
                if walker.at.retreat()? && walker.has_key(key) {
                    require(
                        walker.at.own.table().compare_values(value, walker.at.value()?).is_gt(),
                        KEY_EXISTS,
                    )?;
                } else if !walker.at.advance()? && walker.at.len() == 0 {
                    walker.at.unplace();
                }
            }
            Ok(None)
        })
    }
}

fn value_of(walker: &Walker<'_>) -> Result<MDB_val> {
    walker.at.value().map(MDB_val::of)
}

fn found(result: Result) -> Result<bool> {
    if result == Err(NOT_FOUND) { Ok(false) } else { result.map(|()| true) }
}
