//! lmdb.h, called through a table of function pointers: to the LMDB that is built in, or to any
//! shared library with its interface. Both pay the same indirect call.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use libloading::Library;
use lmdb_master_sys::{self as sys, MDB_cursor, MDB_dbi, MDB_env, MDB_txn, MDB_val};

use super::c_tree::{CApi, CCursor, CTree, CTxn, MAP_SIZE, Move, Place};
use super::churn_store::{Change, ChurnStore, Table};
use super::store::Settings;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[derive(Clone, Copy)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Functions {
            const BUILT_IN: Functions = Functions { $($name: sys::$name,)* };

            fn load(path: &Path) -> Result<Functions> {
                // SAFETY: the user names a library with LMDB's interface. It is never unloaded.
                unsafe {
                    let library = ManuallyDrop::new(Library::new(path)?);
                    Ok(Functions { $($name: *library.get(stringify!($name))?,)* })
                }
            }
        }
    };
}

functions! {
    mdb_version(*mut c_int, *mut c_int, *mut c_int) -> *mut c_char;
    mdb_strerror(c_int) -> *mut c_char;
    mdb_env_create(*mut *mut MDB_env) -> c_int;
    mdb_env_set_mapsize(*mut MDB_env, usize) -> c_int;
    mdb_env_set_maxdbs(*mut MDB_env, MDB_dbi) -> c_int;
    mdb_env_open(*mut MDB_env, *const c_char, c_uint, sys::mdb_mode_t) -> c_int;
    mdb_env_copy2(*mut MDB_env, *const c_char, c_uint) -> c_int;
    mdb_env_sync(*mut MDB_env, c_int) -> c_int;
    mdb_env_close(*mut MDB_env);
    mdb_txn_begin(*mut MDB_env, *mut MDB_txn, c_uint, *mut *mut MDB_txn) -> c_int;
    mdb_txn_commit(*mut MDB_txn) -> c_int;
    mdb_txn_abort(*mut MDB_txn);
    mdb_txn_reset(*mut MDB_txn);
    mdb_txn_renew(*mut MDB_txn) -> c_int;
    mdb_dbi_open(*mut MDB_txn, *const c_char, c_uint, *mut MDB_dbi) -> c_int;
    mdb_get(*mut MDB_txn, MDB_dbi, *mut MDB_val, *mut MDB_val) -> c_int;
    mdb_put(*mut MDB_txn, MDB_dbi, *mut MDB_val, *mut MDB_val, c_uint) -> c_int;
    mdb_del(*mut MDB_txn, MDB_dbi, *mut MDB_val, *mut MDB_val) -> c_int;
    mdb_cursor_open(*mut MDB_txn, MDB_dbi, *mut *mut MDB_cursor) -> c_int;
    mdb_cursor_close(*mut MDB_cursor);
    mdb_cursor_get(*mut MDB_cursor, *mut MDB_val, *mut MDB_val, sys::MDB_cursor_op) -> c_int;
    mdb_cursor_put(*mut MDB_cursor, *mut MDB_val, *mut MDB_val, c_uint) -> c_int;
    mdb_cursor_del(*mut MDB_cursor, c_uint) -> c_int;
}

/// Calls a function of the table.
macro_rules! call {
    ($env:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: each handle is owned by a value that borrows its parent and frees it only on drop,
        // and the other pointers are to locals and slices that outlive the call.
        unsafe { ($env.functions.$name)($($argument),*) }
    };
}

pub struct Lmdb {
    functions: Functions,
    env: *mut MDB_env,
    table: MDB_dbi,
    /// The tables of `churn`.
    churned: [MDB_dbi; 2],
}

// SAFETY: threads may share an environment. Transactions and cursors stay on their own thread.
unsafe impl Sync for Lmdb {}

pub struct Txn<'e> {
    env: &'e Lmdb,
    raw: *mut MDB_txn,
}

struct Cursor<'t> {
    env: &'t Lmdb,
    raw: *mut MDB_cursor,
}

#[inline]
fn lend(bytes: &[u8]) -> MDB_val {
    MDB_val { mv_size: bytes.len(), mv_data: bytes.as_ptr().cast_mut().cast() }
}

#[inline]
fn borrow<'a>(value: MDB_val) -> &'a [u8] {
    // SAFETY: callers pass what a successful call left, and tie it to the transaction or cursor.
    unsafe { std::slice::from_raw_parts(value.mv_data.cast(), value.mv_size) }
}

impl Lmdb {
    #[inline]
    fn check(&self, code: c_int) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(self.error(code)) }
    }

    #[inline]
    fn found(&self, code: c_int) -> Result<bool> {
        if code == sys::MDB_NOTFOUND { Ok(false) } else { self.check(code).map(|()| true) }
    }

    #[cold]
    fn error(&self, code: c_int) -> anyhow::Error {
        let text = call!(self, mdb_strerror(code));
        // SAFETY: the text is a C string that lasts until the next call.
        anyhow!("{}", unsafe { CStr::from_ptr(text) }.to_string_lossy())
    }

    #[inline]
    fn begin(&self, flags: c_uint) -> Result<Txn<'_>> {
        let mut raw = null_mut();
        self.check(call!(self, mdb_txn_begin(self.env, null_mut(), flags, &mut raw)))?;
        Ok(Txn { env: self, raw })
    }
}

impl CApi for Lmdb {
    type Txn<'e> = Txn<'e>;

    fn open(dir: &Path, settings: &Settings) -> Result<Lmdb> {
        // A process measures one library, and loading it is no part of opening a store.
        static LOADED: OnceLock<Functions> = OnceLock::new();
        let functions = match (&settings.library, LOADED.get()) {
            (None, _) => Functions::BUILT_IN,
            (Some(_), Some(loaded)) => *loaded,
            (Some(path), None) => {
                let loaded = Functions::load(path).with_context(|| path.display().to_string())?;
                *LOADED.get_or_init(|| loaded)
            }
        };
        let mut this = Lmdb { functions, env: null_mut(), table: 0, churned: [0; 2] };
        let created = call!(this, mdb_env_create(&mut this.env));
        this.check(created)?;
        // A reader maps no more than the file holds.
        let map_size = if settings.read_only { 1 } else { MAP_SIZE };
        this.check(call!(this, mdb_env_set_mapsize(this.env, map_size)))?;
        this.check(call!(this, mdb_env_set_maxdbs(this.env, 1 + MDB_dbi::from(settings.churn))))?;
        let when = |wanted: bool, flag: c_uint| if wanted { flag } else { 0 };
        let flags = sys::MDB_NOMEMINIT
            | when(settings.read_only, sys::MDB_RDONLY)
            | when(!settings.synced, sys::MDB_NOSYNC)
            | when(settings.write_map, sys::MDB_WRITEMAP)
            | when(settings.churn, sys::MDB_NOTLS)
            | when(settings.no_readahead, sys::MDB_NORDAHEAD);
        let path = CString::new(dir.as_os_str().as_bytes())?;
        this.check(call!(this, mdb_env_open(this.env, path.as_ptr(), flags, 0o644)))?;

        let name = if settings.series { c"series".as_ptr() } else { null() };
        let flags = when(settings.series, sys::MDB_CREATE | sys::MDB_DUPSORT);
        let (mut table, mut churned) = (0, [0; 2]);
        let txn = if settings.read_only { this.read() } else { this.write() }?;
        this.check(call!(this, mdb_dbi_open(txn.raw, name, flags, &mut table)))?;
        if settings.churn {
            for (name, table) in [c"a", c"b"].into_iter().zip(&mut churned) {
                this.check(call!(this, mdb_dbi_open(txn.raw, name.as_ptr(), sys::MDB_CREATE, table)))?;
            }
        }
        txn.commit()?;
        (this.table, this.churned) = (table, churned);
        Ok(this)
    }

    fn version(&self) -> String {
        let (mut major, mut minor, mut patch) = (0, 0, 0);
        call!(self, mdb_version(&mut major, &mut minor, &mut patch));
        format!("{major}.{minor}.{patch}")
    }

    #[inline]
    fn read(&self) -> Result<Txn<'_>> {
        self.begin(sys::MDB_RDONLY)
    }

    #[inline]
    fn write(&self) -> Result<Txn<'_>> {
        self.begin(0)
    }

    fn copy_compacted(&self, dir: &Path) -> Result<()> {
        let path = CString::new(dir.as_os_str().as_bytes())?;
        self.check(call!(self, mdb_env_copy2(self.env, path.as_ptr(), sys::MDB_CP_COMPACT)))
    }
}

impl Drop for Lmdb {
    fn drop(&mut self) {
        call!(self, mdb_env_close(self.env));
    }
}

impl Txn<'_> {
    #[inline]
    fn open_cursor(&self, table: MDB_dbi) -> Result<Cursor<'_>> {
        let mut raw = null_mut();
        self.env.check(call!(self.env, mdb_cursor_open(self.raw, table, &mut raw)))?;
        Ok(Cursor { env: self.env, raw })
    }
}

impl CTxn for Txn<'_> {
    #[inline]
    fn get(&self, key: &[u8]) -> Result<Option<&[u8]>> {
        let mut value = lend(&[]);
        let code = call!(self.env, mdb_get(self.raw, self.env.table, &mut lend(key), &mut value));
        Ok(self.env.found(code)?.then(|| borrow(value)))
    }

    #[inline]
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let env = self.env;
        env.check(call!(env, mdb_put(self.raw, env.table, &mut lend(key), &mut lend(value), 0)))
    }

    #[inline]
    fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.env.check(call!(self.env, mdb_del(self.raw, self.env.table, &mut lend(key), null_mut())))
    }

    #[inline]
    fn cursor(&mut self) -> Result<impl CCursor> {
        self.open_cursor(self.env.table)
    }

    fn delete_values(&mut self, key: &[u8], values: Range<&[u8]>) -> Result<()> {
        let mut cursor = self.open_cursor(self.env.table)?;
        let mut step = Move::ToValueOrAfter;
        while cursor.go(step, key, values.start)?.is_some_and(|(_, value)| value < values.end) {
            self.env.check(call!(self.env, mdb_cursor_del(cursor.raw, 0)))?;
            step = Move::NextValue;
        }
        Ok(())
    }

    #[inline]
    fn reset(&mut self) -> Result<()> {
        call!(self.env, mdb_txn_reset(self.raw));
        Ok(())
    }

    #[inline]
    fn renew(&mut self) -> Result<()> {
        self.env.check(call!(self.env, mdb_txn_renew(self.raw)))
    }

    #[inline]
    fn commit(self) -> Result<()> {
        let txn = ManuallyDrop::new(self);
        txn.env.check(call!(txn.env, mdb_txn_commit(txn.raw)))
    }
}

impl Drop for Txn<'_> {
    fn drop(&mut self) {
        call!(self.env, mdb_txn_abort(self.raw));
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
            Move::Next => sys::MDB_NEXT,
            Move::Previous => sys::MDB_PREV,
            Move::ToKey => sys::MDB_SET,
            Move::ToKeyOrAfter => sys::MDB_SET_RANGE,
            Move::ToValueOrAfter => sys::MDB_GET_BOTH_RANGE,
            Move::NextValue => sys::MDB_NEXT_DUP,
        };
        let (mut key, mut value) = (lend(key), lend(value));
        let code = call!(self.env, mdb_cursor_get(self.raw, &mut key, &mut value, operation));
        Ok(self.env.found(code)?.then(|| (borrow(key), borrow(value))))
    }

    #[inline]
    fn put(&mut self, place: Place, key: &[u8], value: &[u8]) -> Result<()> {
        let flags = match place {
            Place::Anywhere => 0,
            Place::LastKey => sys::MDB_APPEND,
            Place::LastValue => sys::MDB_APPENDDUP,
            Place::Current => sys::MDB_CURRENT,
        };
        self.env.check(call!(self.env, mdb_cursor_put(self.raw, &mut lend(key), &mut lend(value), flags)))
    }
}

impl Drop for Cursor<'_> {
    fn drop(&mut self) {
        call!(self.env, mdb_cursor_close(self.raw));
    }
}

impl ChurnStore for CTree<Lmdb> {
    fn apply(&self, changes: &[Change], filler: &[u8]) -> Result<()> {
        let (env, txn) = (&self.0, self.0.write()?);
        for &Change { table, key, len } in changes {
            let (table, key) = (env.churned[table as usize], key.to_be_bytes());
            env.check(match len {
                Some(len) => {
                    call!(env, mdb_put(txn.raw, table, &mut lend(&key), &mut lend(&filler[..len]), 0))
                }
                None => call!(env, mdb_del(txn.raw, table, &mut lend(&key), null_mut())),
            })?;
        }
        txn.commit()
    }

    fn sync(&self) -> Result<()> {
        self.0.check(call!(self.0, mdb_env_sync(self.0.env, 1)))
    }

    fn snapshot(&self) -> Result<impl Sized> {
        self.0.read()
    }

    fn lengths(&self) -> Result<BTreeMap<(Table, u64), usize>> {
        let (txn, mut lengths) = (self.0.read()?, BTreeMap::new());
        for table in Table::ALL {
            let mut cursor = txn.open_cursor(self.0.churned[table as usize])?;
            while let Some((key, value)) = cursor.go(Move::Next, &[], &[])? {
                lengths.insert((table, u64::from_be_bytes(key.try_into()?)), value.len());
            }
        }
        Ok(lengths)
    }
}
