//! lmdb.h, called through function pointers: to the LMDB that is built in, or to our library.

use std::ffi::{CString, c_char, c_int, c_uint};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use lmdb_master_sys::{self as sys, MDB_cursor, MDB_dbi, MDB_env, MDB_txn, MDB_val};

use super::interface::{Interface, MAP_SIZE, Put, digest, picker};
use super::shapes::{Entry, Kind, Shape, descending, table_name};

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[derive(Clone, Copy)]
        pub struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Functions {
            pub const LMDB: Functions = Functions { $($name: sys::$name,)* };

            pub fn load(path: &Path) -> Result<Functions> {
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
    mdb_env_create(*mut *mut MDB_env) -> c_int;
    mdb_env_set_mapsize(*mut MDB_env, usize) -> c_int;
    mdb_env_set_maxdbs(*mut MDB_env, MDB_dbi) -> c_int;
    mdb_env_open(*mut MDB_env, *const c_char, c_uint, sys::mdb_mode_t) -> c_int;
    mdb_env_close(*mut MDB_env);
    mdb_txn_begin(*mut MDB_env, *mut MDB_txn, c_uint, *mut *mut MDB_txn) -> c_int;
    mdb_txn_commit(*mut MDB_txn) -> c_int;
    mdb_txn_abort(*mut MDB_txn);
    mdb_dbi_open(*mut MDB_txn, *const c_char, c_uint, *mut MDB_dbi) -> c_int;
    mdb_set_compare(*mut MDB_txn, MDB_dbi, sys::MDB_cmp_func) -> c_int;
    mdb_set_dupsort(*mut MDB_txn, MDB_dbi, sys::MDB_cmp_func) -> c_int;
    mdb_get(*mut MDB_txn, MDB_dbi, *mut MDB_val, *mut MDB_val) -> c_int;
    mdb_put(*mut MDB_txn, MDB_dbi, *mut MDB_val, *mut MDB_val, c_uint) -> c_int;
    mdb_del(*mut MDB_txn, MDB_dbi, *mut MDB_val, *mut MDB_val) -> c_int;
    mdb_cursor_open(*mut MDB_txn, MDB_dbi, *mut *mut MDB_cursor) -> c_int;
    mdb_cursor_close(*mut MDB_cursor);
    mdb_cursor_get(*mut MDB_cursor, *mut MDB_val, *mut MDB_val, sys::MDB_cursor_op) -> c_int;
    mdb_cursor_count(*mut MDB_cursor, *mut usize) -> c_int;
    mdb_cursor_put(*mut MDB_cursor, *mut MDB_val, *mut MDB_val, c_uint) -> c_int;
    mdb_cursor_del(*mut MDB_cursor, c_uint) -> c_int;
}

/// Calls a function of the library.
macro_rules! call {
    ($store:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: no handle is used after its parent has ended, and the other pointers are to locals and slices
        // that outlive the call.
        unsafe { ($store.functions.$name)($($argument),*) }
    };
}

/// Calls a function, and returns from the caller if it fails.
macro_rules! must {
    ($store:expr, $name:ident $arguments:tt) => {{
        let code = call!($store, $name $arguments);
        ensure!(code == 0, "{} returned {code}", stringify!($name));
    }};
}

pub struct CApi {
    functions: Functions,
    env: *mut MDB_env,
    tables: Vec<MDB_dbi>,
    has_duplicates: bool,
}

fn lend(bytes: &[u8]) -> MDB_val {
    MDB_val { mv_size: bytes.len(), mv_data: bytes.as_ptr().cast_mut().cast() }
}

fn borrow(value: &MDB_val) -> &[u8] {
    // SAFETY: callers pass what the library has just given them.
    unsafe { std::slice::from_raw_parts(value.mv_data.cast(), value.mv_size) }
}

unsafe extern "C" fn compare(a: *const MDB_val, b: *const MDB_val) -> c_int {
    // SAFETY: the library passes two live values.
    unsafe { descending(borrow(&*a), borrow(&*b)) as c_int }
}

impl CApi {
    fn open(
        functions: Functions,
        dir: &Path,
        kind: Kind,
        tables: impl ExactSizeIterator<Item = usize>,
        read_only: c_uint,
    ) -> Result<CApi> {
        let has_duplicates = kind != Kind::Unique;
        let mut this = CApi { functions, env: null_mut(), tables: Vec::new(), has_duplicates };
        let path = CString::new(dir.as_os_str().as_bytes())?;
        must!(this, mdb_env_create(&mut this.env));
        // A reader maps no more than the file holds.
        must!(this, mdb_env_set_mapsize(this.env, if read_only == 0 { MAP_SIZE } else { 1 }));
        must!(this, mdb_env_set_maxdbs(this.env, tables.len() as MDB_dbi));
        must!(this, mdb_env_open(this.env, path.as_ptr(), sys::MDB_NOSYNC | read_only, 0o644));
        let flags = match kind {
            _ if read_only != 0 => 0,
            Kind::Unique => sys::MDB_CREATE,
            Kind::Duplicates => sys::MDB_CREATE | sys::MDB_DUPSORT | sys::MDB_DUPFIXED,
            Kind::Compared => sys::MDB_CREATE | sys::MDB_DUPSORT,
        };
        let open_table = |txn, table| {
            let (name, mut dbi) = (CString::new(table_name(table))?, 0);
            must!(this, mdb_dbi_open(txn, name.as_ptr(), flags, &mut dbi));
            if kind == Kind::Compared {
                must!(this, mdb_set_compare(txn, dbi, Some(compare)));
                must!(this, mdb_set_dupsort(txn, dbi, Some(compare)));
            }
            Ok(dbi)
        };
        this.tables = this.transact(read_only, |txn| tables.map(|table| open_table(txn, table)).collect())?;
        Ok(this)
    }

    #[inline]
    fn transact<T>(&self, flags: c_uint, work: impl FnOnce(*mut MDB_txn) -> Result<T>) -> Result<T> {
        let mut txn = null_mut();
        must!(self, mdb_txn_begin(self.env, null_mut(), flags, &mut txn));
        let outcome = work(txn).inspect_err(|_| call!(self, mdb_txn_abort(txn)))?;
        must!(self, mdb_txn_commit(txn));
        Ok(outcome)
    }

    /// Moves a cursor, and returns whether it found an entry.
    #[inline]
    fn go(
        &self,
        cursor: *mut MDB_cursor,
        to: sys::MDB_cursor_op,
        [key, value]: &mut [MDB_val; 2],
    ) -> Result<bool> {
        let code = call!(self, mdb_cursor_get(cursor, key, value, to));
        ensure!(code == 0 || code == sys::MDB_NOTFOUND, "mdb_cursor_get returned {code}");
        Ok(code == 0)
    }

    /// Takes a cursor to every entry of every table.
    fn walk(
        &self,
        flags: c_uint,
        mut visit: impl FnMut(*mut MDB_cursor, usize, &[MDB_val; 2]) -> Result<()>,
    ) -> Result<()> {
        self.transact(flags, |txn| {
            for (table, &dbi) in self.tables.iter().enumerate() {
                let (mut cursor, mut entry) = (null_mut(), [lend(&[]); 2]);
                must!(self, mdb_cursor_open(txn, dbi, &mut cursor));
                while self.go(cursor, sys::MDB_NEXT, &mut entry)? {
                    visit(cursor, table, &entry)?;
                }
                call!(self, mdb_cursor_close(cursor));
            }
            Ok(())
        })
    }

    /// Makes the calls with which OpenLDAP keeps an index. The commit closes the cursors.
    fn put_after_seeks(&self, txn: *mut MDB_txn, entries: &[Entry]) -> Result<()> {
        let mut cursors = vec![null_mut(); self.tables.len()];
        for (cursor, &dbi) in cursors.iter_mut().zip(&self.tables) {
            must!(self, mdb_cursor_open(txn, dbi, cursor));
        }
        let flags = if self.has_duplicates { sys::MDB_NODUPDATA } else { 0 };
        for Entry { table, key, value } in entries {
            if self.go(cursors[*table], sys::MDB_SET, &mut [lend(key); 2])? && self.has_duplicates {
                must!(self, mdb_cursor_count(cursors[*table], &mut 0));
            }
            must!(self, mdb_cursor_put(cursors[*table], &mut lend(key), &mut lend(value), flags));
        }
        Ok(())
    }
}

impl Interface for CApi {
    type Library = Functions;

    fn create(functions: &Functions, dir: &Path, shape: &Shape) -> Result<CApi> {
        CApi::open(*functions, dir, shape.kind, 0..shape.tables, 0)
    }

    fn open_and_get(functions: &Functions, dir: &Path, shape: &Shape, entry: &Entry) -> Result<u64> {
        let store = CApi::open(*functions, dir, shape.kind, [entry.table].into_iter(), sys::MDB_RDONLY)?;
        store.get(&[Entry { table: 0, key: entry.key.clone(), value: Vec::new() }])
    }

    fn put(&self, how: Put, entries: &[Entry]) -> Result<()> {
        let flags = match how {
            Put::Plain => 0,
            Put::Append if self.has_duplicates => sys::MDB_APPENDDUP,
            Put::Append => sys::MDB_APPEND,
            Put::AfterSeek => return self.transact(0, |txn| self.put_after_seeks(txn, entries)),
        };
        self.transact(0, |txn| {
            for Entry { table, key, value } in entries {
                must!(self, mdb_put(txn, self.tables[*table], &mut lend(key), &mut lend(value), flags));
            }
            Ok(())
        })
    }

    fn get(&self, entries: &[Entry]) -> Result<u64> {
        self.transact(sys::MDB_RDONLY, |txn| {
            let (mut sum, mut value) = (0, lend(&[]));
            for Entry { table, key, .. } in entries {
                must!(self, mdb_get(txn, self.tables[*table], &mut lend(key), &mut value));
                sum += digest(borrow(&value));
            }
            Ok(sum)
        })
    }

    fn seek(&self, entries: &[Entry]) -> Result<u64> {
        self.transact(sys::MDB_RDONLY, |txn| {
            let mut sum = 0;
            for Entry { table, key, .. } in entries {
                let (mut cursor, mut entry) = (null_mut(), [lend(key); 2]);
                must!(self, mdb_cursor_open(txn, self.tables[*table], &mut cursor));
                let is_found = self.go(cursor, sys::MDB_SET_RANGE, &mut entry)?;
                sum += is_found.then(|| digest(borrow(&entry[1]))).context("a key is missing")?;
                call!(self, mdb_cursor_close(cursor));
            }
            Ok(sum)
        })
    }

    fn scan(&self, mut see: impl FnMut(usize, &[u8], &[u8])) -> Result<()> {
        self.walk(sys::MDB_RDONLY, |_, table, [key, value]| {
            see(table, borrow(key), borrow(value));
            Ok(())
        })
    }

    fn delete(&self, entries: &[Entry]) -> Result<()> {
        self.transact(0, |txn| {
            for Entry { table, key, value } in entries {
                must!(self, mdb_del(txn, self.tables[*table], &mut lend(key), &mut lend(value)));
            }
            Ok(())
        })
    }

    fn delete_by_cursor(&self) -> Result<()> {
        let mut picks = picker(self.has_duplicates);
        self.walk(0, |cursor, _, [key, value]| {
            if picks(borrow(key), borrow(value)) {
                must!(self, mdb_cursor_del(cursor, 0));
            }
            Ok(())
        })
    }
}

impl Drop for CApi {
    fn drop(&mut self) {
        call!(self, mdb_env_close(self.env));
    }
}
