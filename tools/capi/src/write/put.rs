//! `mdb_put` and `mdb_cursor_put`.

use std::ffi::c_uint;

use mdbx_store::raw::{self, Comparators, Layout, Put, Table, TableId};

use super::cursors::CursorId;
use super::open_tables::Bound;
use super::state::{FastPut, WriteState};
use crate::abi::*;
use crate::code::{BAD_SIZE, Code, INCOMPATIBLE, INVALID_ARGUMENT, KEY_EXISTS, NOT_FOUND, Result, require};
use crate::cursor_flags::CursorFlags;
use crate::lmdb_cursor::LmdbCursor;
use crate::table::{self, TableProperties};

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

#[cfg_attr(not(debug_assertions), inline(always))]
fn check(
    properties: TableProperties,
    (max_key, max_value): (usize, usize),
    key: &[u8],
    data: Data<'_>,
) -> Result {
    require((1..=max_key).contains(&key.len()), BAD_SIZE)?;
    match data {
        Data::Reserve(_) if properties.has_duplicates => Err(INVALID_ARGUMENT),
        Data::Reserve(len) => require(len <= max_value, BAD_SIZE),
        Data::Bytes(value) => require(value.len() <= max_value, BAD_SIZE),
    }?;
    properties.check_change()
}

/// Whether a put is to add a key's last duplicate, and needs no other check.
#[inline]
fn appends_value(properties: TableProperties, is_unsettled: bool, flags: c_uint) -> bool {
    flags & !MDB_NODUPDATA == MDB_APPENDDUP && properties.has_duplicates && !is_unsettled
}

impl WriteState<'_> {
    /// Stores an entry, and takes the cursor to it if there is one.
    #[inline]
    pub fn put(
        &mut self,
        through: (MDB_dbi, Option<CursorId>),
        key: &[u8],
        data: Data<'_>,
        flags: c_uint,
    ) -> Result<Stored> {
        if let Data::Reserve(len) = data {
            let stored = self.reserve(through, key, len, flags)?;
            self.changes += u64::from(matches!(stored, Stored::Reserved(_)));
            return Ok(stored);
        }
        // A put of a duplicate that exists succeeds too, so only new dirty pages prove a change. Opening the table would
        // count as some.
        self.tables.id(through.0)?;
        let before = self.tables.writer().dirty_bytes();
        let stored = self.put_unflushed(through, key, data, flags)?;
        if self.tables.writer().dirty_bytes() > before {
            self.flush_if_due()?;
        }
        Ok(stored)
    }

    /// The room must outlast the call, so a flush has to come first. An empty value is put before that, to find out
    /// whether the call is refused.
    fn reserve(
        &mut self,
        through @ (dbi, _): (MDB_dbi, Option<CursorId>),
        key: &[u8],
        len: usize,
        flags: c_uint,
    ) -> Result<Stored> {
        if !self.is_flush_due() || len > u32::MAX as usize {
            return self.put_unflushed(through, key, Data::Reserve(len), flags);
        }
        if let kept @ Stored::Kept(_) = self.put_unflushed(through, key, Data::Reserve(0), flags)? {
            return Ok(kept);
        }
        self.flush()
            .and_then(|()| self.put_unflushed((dbi, None), key, Data::Reserve(len), MDB_RESERVE))
            .inspect_err(
                // The empty value must not be committed.
                |_| self.tables.writer_mut().poison(),
            )
    }

    /// Does all of [`put`](Self::put) but the flush.
    #[inline]
    fn put_unflushed(
        &mut self,
        (dbi, cursor): (MDB_dbi, Option<CursorId>),
        key: &[u8],
        data: Data<'_>,
        flags: c_uint,
    ) -> Result<Stored> {
        let (database, version) = (self.tables.database, self.tables.database.handles.version());
        let &Bound { properties, is_unsettled, .. } = self.tables.bound(dbi)?;
        let max_value = if properties.has_duplicates { database.max_key } else { u32::MAX as usize };
        check(properties, (database.max_key, max_value), key, data)?;
        let is_plain = !is_unsettled && (flags == 0 || flags == MDB_APPEND && !properties.has_duplicates);
        match (data, cursor) {
            (Data::Bytes(value), _)
                if is_plain && !self.prepare(dbi, cursor)? && !self.tables.is_name(dbi, key)? =>
            {
                let (table, mode) =
                    (self.tables.id(dbi)?, if flags == 0 { Put::Overwrite } else { Put::Append });
                self.put_plainly(table, cursor, key, value, mode)?;
                if !(self.has_lent
                    || properties.has_comparator
                    || properties.lists_tables && self.tables.has_names)
                {
                    self.fast_put = Some(FastPut { dbi, cursor, flags, table, mode, max_value, version });
                }
                Ok(Stored::Done)
            }
            (Data::Bytes(value), None)
                if appends_value(properties, is_unsettled, flags)
                    && !self.prepare(dbi, None)?
                    && self.tables.edit(dbi)?.append_value(None, key, value)?.is_some() =>
            {
                Ok(Stored::Done)
            }
            (_, Some(id)) => self.put_general(id, key, data, flags),
            (_, None) => self.with_cursor(dbi, |this, id| this.put_general(id, key, data, flags)),
        }
    }

    /// The engine's put is all that it takes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn put_plainly(
        &mut self,
        table: TableId,
        cursor: Option<CursorId>,
        key: &[u8],
        value: &[u8],
        mode: Put,
    ) -> Result {
        let mut editor = self.tables.writer_mut().edit(table);
        let Some(id) = cursor else { return Ok(editor.put(key, value, mode).map(drop)?) };
        let cursor = self.cursors.get(id);
        match editor.put_and_go(cursor.for_change(), key, value, mode) {
            Ok(is_new) => cursor.follow_put(&mut self.tables, mode, is_new),
            Err(error) => Err(self.refuse(id, error.into())),
        }
    }

    /// An append that is refused leaves its cursor on the last entry.
    #[cold]
    fn refuse(&mut self, id: CursorId, code: Code) -> Code {
        if code == KEY_EXISTS {
            self.move_cursor(id, |lmdb_cursor| lmdb_cursor.last()).err().unwrap_or(code)
        } else {
            code
        }
    }

    /// Any put that has passed its checks.
    #[inline(never)]
    fn put_general(&mut self, id: CursorId, key: &[u8], data: Data<'_>, flags: c_uint) -> Result<Stored> {
        let (dbi, has) = (self.cursors.get(id).dbi, |flag| flags & flag != 0);
        let bound = self.tables.bound(dbi)?;
        let (properties, is_unsettled) = (bound.properties, bound.is_unsettled);
        let has_others = self.prepare(dbi, Some(id))?;
        if let (Data::Bytes(value), true) = (data, appends_value(properties, is_unsettled, flags)) {
            let cursor = self.cursors.get(id);
            // If it is refused, the way below finds out again, and leaves the cursor where LMDB does.
            let appended = self.tables.edit(dbi)?.append_value(Some(cursor.for_change()), key, value)?;
            if let Some(has_several) = appended {
                cursor.follow_put(&mut self.tables, Put::Insert, true)?;
                if has_several || cursor.lmdb_cursor(&mut self.tables)?.has_several()? {
                    cursor.follow(cursor.flags() | CursorFlags::LAST_VALUE);
                }
                return self.note_new_entry(id, has_others).map(|()| Stored::Done);
            }
        }
        if let Some(kept) = self.look_before_put(id, properties, key, data, flags)? {
            return Ok(kept);
        }
        let is_append = has(MDB_APPEND) && !has(MDB_CURRENT);
        if is_unsettled {
            self.settle_layout(dbi, key, data, if is_append { MDB_APPEND } else { flags & MDB_APPENDDUP })?;
        }
        let mode = match () {
            () if is_append => Put::Append,
            () if has(MDB_CURRENT) => Put::Overwrite,
            () if has(if properties.has_duplicates { MDB_NODUPDATA } else { MDB_NOOVERWRITE }) => Put::Insert,
            () => Put::Overwrite,
        };
        let (cursor, mut editor) = (self.cursors.get(id), self.tables.edit(dbi)?);
        let (before, at) = (cursor.flags(), cursor.for_change());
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
        let is_new = match result {
            Ok(is_new) => is_new,
            Err(error) => return Err(self.refuse(id, error.into())),
        };
        let is_refused = !is_new && mode == Put::Insert;
        match () {
            () if has(MDB_CURRENT) && has(MDB_APPENDDUP) => cursor.follow(before.only(CursorFlags::LAST_KEY)),
            () if has(MDB_CURRENT) => cursor.follow(before.only(CursorFlags::ENDS)),
            () if is_refused && !properties.has_duplicates => {
                cursor.follow(before.only(CursorFlags::KEY_GONE))
            }
            () => cursor.follow_put(&mut self.tables, mode, is_new)?,
        }
        let stored = match data {
            _ if is_refused && properties.has_duplicates => return Err(KEY_EXISTS),
            _ if is_refused => Stored::Kept(self.move_cursor(id, |lmdb_cursor| value_of(lmdb_cursor))?),
            Data::Bytes(_) if has(MDB_APPENDDUP) => self
                .move_cursor(id, |lmdb_cursor| lmdb_cursor.set_flags_if_several(CursorFlags::LAST_VALUE))
                .map(|()| Stored::Done)?,
            Data::Bytes(_) => Stored::Done,
            Data::Reserve(len) => {
                let mut editor = self.tables.edit(dbi)?;
                let room = editor.value_mut(cursor.for_change())?;
                Stored::Reserved(MDB_val { mv_size: len, mv_data: room.as_mut_ptr().cast() })
            }
        };
        self.note_new_entry(id, is_new && has_others).map(|()| stored)
    }

    /// Keeps the other cursors in their places, if the one that made an entry is not alone.
    #[inline]
    fn note_new_entry(&mut self, id: CursorId, has_others: bool) -> Result {
        if has_others {
            let (dbi, rank) =
                (self.cursors.get(id).dbi, self.move_cursor(id, |lmdb_cursor| lmdb_cursor.at.rank())?);
            self.cursors.note_insertion(dbi, Some(id), rank);
        }
        Ok(())
    }

    /// Makes the checks that the engine's put does not. A refusal leaves the cursor on the entry in the way.
    #[inline]
    fn look_before_put(
        &mut self,
        id: CursorId,
        properties: TableProperties,
        key: &[u8],
        data: Data<'_>,
        flags: c_uint,
    ) -> Result<Option<Stored>> {
        let has = |flag| flags & flag != 0;
        let is_name = self.tables.is_name(self.cursors.get(id).dbi, key)?;
        let is_about_key = properties.has_duplicates && has(MDB_NOOVERWRITE | MDB_APPEND | MDB_APPENDDUP);
        if !(is_name || is_about_key || has(MDB_CURRENT)) {
            return Ok(None);
        }
        self.move_cursor(id, |lmdb_cursor| {
            if has(MDB_CURRENT) {
                require(
                    lmdb_cursor.has_key(key)
                        && (!lmdb_cursor.flags.has(CursorFlags::OFF_VALUES) || has(MDB_APPENDDUP)),
                    INVALID_ARGUMENT,
                )?;
            } else if has(MDB_APPEND) && !is_name {
                let is_taken = found(lmdb_cursor.last())? && lmdb_cursor.has_key(key);
                return require(!is_taken, KEY_EXISTS).map(|()| None);
            } else if (is_name || has(MDB_NOOVERWRITE))
                && found(lmdb_cursor.find(key))?
                && has(MDB_NOOVERWRITE)
            {
                return value_of(lmdb_cursor).map(|value| Some(Stored::Kept(value)));
            }
            lmdb_cursor.flags.take(CursorFlags::KEY_GONE);
            require(!is_name, INCOMPATIBLE)?;
            if let (Data::Bytes(value), true) = (data, properties.has_duplicates && has(MDB_APPENDDUP)) {
                lmdb_cursor.flags = lmdb_cursor.flags.only(CursorFlags::LAST_KEY | CursorFlags::EMPTIED);
                lmdb_cursor.at.own.go_after(key)?;
                if lmdb_cursor.at.retreat()? && lmdb_cursor.has_key(key) {
                    if lmdb_cursor.at.own.table().compare_values(value, lmdb_cursor.at.value()?).is_le() {
                        lmdb_cursor.flags = CursorFlags::NONE;
                        return lmdb_cursor
                            .set_flags_if_several(CursorFlags::LAST_VALUE)
                            .and(Err(KEY_EXISTS));
                    }
                } else if !lmdb_cursor.at.advance()? && lmdb_cursor.at.len() == 0 {
                    lmdb_cursor.at.unplace();
                }
            }
            Ok(None)
        })
    }

    /// Comes before a put, and records what it implies: whole separators, and the custom orders in use.
    ///
    /// An append that the built-in order agrees with records no order. `mdb_load -a` appends under a
    /// comparator only to keep the order of its input, and nobody expects to need it afterwards.
    #[inline(never)]
    fn settle_layout(&mut self, dbi: MDB_dbi, key: &[u8], data: Data<'_>, append_flag: c_uint) -> Result {
        let handle = self.tables.database.handles.get(dbi, self.owner())?;
        let info = table::info(self.txn(), &handle)?;
        let (stored, mut used) = (raw::layout(&info), handle.comparators);
        if append_flag != 0 {
            let (plain, _) = Table::open(self.txn(), handle.name.as_deref(), Comparators::default())?;
            let mut last = plain.cursor();
            last.prev()?;
            match (last.key(), data) {
                (None, _) => used = Comparators::default(),
                (Some(last), _) if append_flag == MDB_APPEND => {
                    used = Comparators {
                        keys: used.keys.filter(|_| plain.compare_keys(key, last).is_le()),
                        values: None,
                    };
                }
                (Some(last_key), Data::Bytes(value)) if stored.multi && last_key == key => {
                    let is_in_order = plain.compare_values(value, last.value()?).is_gt();
                    used = Comparators { keys: None, values: used.values.filter(|_| !is_in_order) };
                }
                _ => {}
            }
        }
        let whole_separators = stored.whole_separators || info.stats().depth() <= 1;
        let layout = Layout { whole_separators, ..table::settled(stored, used) };
        if layout != stored {
            self.tables.edit(dbi)?.set_layout(layout);
            self.tables.forget();
        }
        Ok(())
    }
}

fn value_of(lmdb_cursor: &LmdbCursor<'_>) -> Result<MDB_val> {
    lmdb_cursor.at.value().map(MDB_val::of)
}

fn found(result: Result) -> Result<bool> {
    if result == Err(NOT_FOUND) { Ok(false) } else { result.map(|()| true) }
}
