//! libmdbx through its C interface.

use std::ffi::{CStr, CString, c_int};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, anyhow};
use mdbx_sys::{self as sys, MDBX_cursor, MDBX_dbi, MDBX_env, MDBX_txn, MDBX_val};

use super::c_tree::{CApi, CCursor, CTxn, MAP_SIZE, Move, Place};
use super::store::Settings;

/// Rare enough to cost no time, and small enough not to count in the file's size.
const GROWTH_STEP: isize = 4 << 20;

macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        // SAFETY: each handle is owned by a value that borrows its parent and frees it only on drop,
        // and the other pointers are to locals and slices that outlive the call.
        unsafe { sys::$name($($argument),*) }
    };
}

pub struct Mdbx {
    env: *mut MDBX_env,
    table: MDBX_dbi,
}

// SAFETY: threads may share an environment. Transactions and cursors stay on their own thread.
unsafe impl Sync for Mdbx {}

pub struct Txn<'e> {
    env: &'e Mdbx,
    raw: *mut MDBX_txn,
}

struct Cursor<'t>(*mut MDBX_cursor, PhantomData<&'t ()>);

#[inline]
fn lend(bytes: &[u8]) -> MDBX_val {
    MDBX_val { iov_len: bytes.len(), iov_base: bytes.as_ptr().cast_mut().cast() }
}

#[inline]
fn borrow<'a>(value: MDBX_val) -> &'a [u8] {
    // SAFETY: callers pass what a successful call left, and tie it to the transaction or cursor.
    unsafe { std::slice::from_raw_parts(value.iov_base.cast(), value.iov_len) }
}

#[inline]
fn check(code: c_int) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(error(code)) }
}

#[inline]
fn found(code: c_int) -> Result<bool> {
    if code == sys::MDBX_NOTFOUND { Ok(false) } else { check(code).map(|()| true) }
}

#[cold]
fn error(code: c_int) -> anyhow::Error {
    // SAFETY: the text is a C string that lasts until the next call.
    anyhow!("{}", unsafe { CStr::from_ptr(sys::mdbx_strerror(code)) }.to_string_lossy())
}

impl Mdbx {
    #[inline]
    fn begin(&self, flags: sys::MDBX_txn_flags_t) -> Result<Txn<'_>> {
        let mut raw = null_mut();
        check(call!(mdbx_txn_begin_ex(self.env, null_mut(), flags, &mut raw, null_mut())))?;
        Ok(Txn { env: self, raw })
    }
}

impl CApi for Mdbx {
    type Txn<'e> = Txn<'e>;

    fn open(dir: &Path, settings: &Settings) -> Result<Mdbx> {
        call!(mdbx_setup_debug(sys::MDBX_LOG_ERROR, sys::MDBX_DBG_NONE, None));
        let mut this = Mdbx { env: null_mut(), table: 0 };
        check(call!(mdbx_env_create(&mut this.env)))?;
        if !settings.read_only {
            check(call!(mdbx_env_set_geometry(this.env, -1, -1, MAP_SIZE as isize, GROWTH_STEP, -1, 4096)))?;
        }
        check(call!(mdbx_env_set_option(this.env, sys::MDBX_opt_max_db, 1)))?;
        let when = |wanted: bool, flag| if wanted { flag } else { 0 };
        let flags = sys::MDBX_NOMEMINIT
            | when(settings.read_only, sys::MDBX_RDONLY)
            | when(!settings.synced, sys::MDBX_UTTERLY_NOSYNC)
            | when(settings.write_map, sys::MDBX_WRITEMAP)
            | when(settings.no_readahead, sys::MDBX_NORDAHEAD);
        let path = CString::new(dir.as_os_str().as_bytes())?;
        check(call!(mdbx_env_open(this.env, path.as_ptr(), flags, 0o644)))?;

        let name = if settings.series { c"series".as_ptr() } else { null() };
        let flags = when(settings.series, sys::MDBX_CREATE | sys::MDBX_DUPSORT);
        let mut table = 0;
        let txn = if settings.read_only { this.read() } else { this.write() }?;
        check(call!(mdbx_dbi_open(txn.raw, name, flags, &mut table)))?;
        txn.commit()?;
        this.table = table;
        Ok(this)
    }

    fn version(&self) -> String {
        // SAFETY: the library never changes it.
        let version = unsafe { &sys::mdbx_version };
        format!("{}.{}.{}", version.major, version.minor, version.patch)
    }

    #[inline]
    fn read(&self) -> Result<Txn<'_>> {
        self.begin(sys::MDBX_TXN_RDONLY)
    }

    #[inline]
    fn write(&self) -> Result<Txn<'_>> {
        self.begin(sys::MDBX_TXN_READWRITE)
    }

    fn copy_compacted(&self, dir: &Path) -> Result<()> {
        let path = CString::new(dir.join("mdbx.dat").as_os_str().as_bytes())?;
        check(call!(mdbx_env_copy(self.env, path.as_ptr(), sys::MDBX_CP_COMPACT)))
    }
}

impl Drop for Mdbx {
    fn drop(&mut self) {
        call!(mdbx_env_close_ex(self.env, false));
    }
}

impl Txn<'_> {
    #[inline]
    fn open_cursor(&self) -> Result<Cursor<'_>> {
        let mut raw = null_mut();
        check(call!(mdbx_cursor_open(self.raw, self.env.table, &mut raw)))?;
        Ok(Cursor(raw, PhantomData))
    }
}

impl CTxn for Txn<'_> {
    #[inline]
    fn get(&self, key: &[u8]) -> Result<Option<&[u8]>> {
        let mut value = lend(&[]);
        Ok(found(call!(mdbx_get(self.raw, self.env.table, &lend(key), &mut value)))?.then(|| borrow(value)))
    }

    #[inline]
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        check(call!(mdbx_put(self.raw, self.env.table, &lend(key), &mut lend(value), sys::MDBX_UPSERT)))
    }

    #[inline]
    fn delete(&mut self, key: &[u8]) -> Result<()> {
        check(call!(mdbx_del(self.raw, self.env.table, &lend(key), null())))
    }

    #[inline]
    fn cursor(&mut self) -> Result<impl CCursor> {
        self.open_cursor()
    }

    fn delete_values(&mut self, key: &[u8], values: Range<&[u8]>) -> Result<()> {
        let (mut start, mut end) = (self.open_cursor()?, self.open_cursor()?);
        start.go(Move::ToValueOrAfter, key, values.start)?.context("a point is missing")?;
        end.go(Move::ToValueOrAfter, key, values.end)?.context("a point is missing")?;
        check(call!(mdbx_cursor_delete_range(start.0, end.0, false, &mut 0)))
    }

    #[inline]
    fn reset(&mut self) -> Result<()> {
        check(call!(mdbx_txn_reset(self.raw)))
    }

    #[inline]
    fn renew(&mut self) -> Result<()> {
        check(call!(mdbx_txn_renew(self.raw)))
    }

    #[inline]
    fn commit(self) -> Result<()> {
        let txn = ManuallyDrop::new(self);
        check(call!(mdbx_txn_commit_ex(txn.raw, null_mut())))
    }
}

impl Drop for Txn<'_> {
    fn drop(&mut self) {
        call!(mdbx_txn_abort_ex(self.raw, null_mut()));
    }
}

impl CCursor for Cursor<'_> {
    #[inline]
    fn go<'a>(
        &'a mut self,
        to: Move,
        key: &'a [u8],
        value: &'a [u8],
    ) -> Result<Option<(&'a [u8], &'a [u8])>> {
        let operation = match to {
            Move::Next => sys::MDBX_NEXT,
            Move::Previous => sys::MDBX_PREV,
            Move::ToKey => sys::MDBX_SET,
            Move::ToKeyOrAfter => sys::MDBX_SET_RANGE,
            Move::ToValueOrAfter => sys::MDBX_GET_BOTH_RANGE,
            Move::NextValue => sys::MDBX_NEXT_DUP,
        };
        let (mut key, mut value) = (lend(key), lend(value));
        let code = call!(mdbx_cursor_get(self.0, &mut key, &mut value, operation));
        Ok(found(code)?.then(|| (borrow(key), borrow(value))))
    }

    #[inline]
    fn put(&mut self, place: Place, key: &[u8], value: &[u8]) -> Result<()> {
        let flags = match place {
            Place::Anywhere => sys::MDBX_UPSERT,
            Place::LastKey => sys::MDBX_APPEND,
            Place::LastValue => sys::MDBX_APPENDDUP,
            Place::Current => sys::MDBX_CURRENT,
        };
        check(call!(mdbx_cursor_put(self.0, &lend(key), &mut lend(value), flags)))
    }
}

impl Drop for Cursor<'_> {
    fn drop(&mut self) {
        call!(mdbx_cursor_close(self.0));
    }
}
