//! The adapter for RocksDB and LevelDB, whose C interfaces have one shape.
//!
//! Neither has sorted duplicates, so a point's series, time and sequence number make up its key.

use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Result, bail};

use super::store::{Arrival, Commit, Direction, Getter, Settings, Store};
use crate::records::Packed;

/// Any of the libraries' opaque objects.
pub type Handle = *mut c_void;
/// Where a call leaves its error.
pub type Message = *mut *mut c_char;

pub trait LsmApi: Sized + Sync {
    const GETS_MANY: bool;

    fn open(dir: &Path, settings: &Settings) -> Result<Self>;
    fn version(&self) -> String;
    fn shared(&self) -> &Shared;
    fn get(&self, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()>;
    fn get_many(&self, keys: &Packed, see: impl FnMut(&[u8])) -> Result<()>;
    fn delete_range(&self, batch: &mut Batch<'_>, keys: Range<&[u8]>) -> Result<()>;
}

macro_rules! common_functions {
    ($declare:path, $($context:tt)*) => {
        $declare! {
            $($context)*;
            close(db: Handle);
            write(db: Handle, options: Handle, batch: Handle, error: Message);
            compact_range(db: Handle, start: *const u8, start_len: usize, end: *const u8, end_len: usize);
            readoptions_create() -> Handle;
            readoptions_destroy(options: Handle);
            writeoptions_create() -> Handle;
            writeoptions_set_sync(options: Handle, sync: u8);
            writeoptions_destroy(options: Handle);
            writebatch_create() -> Handle;
            writebatch_put(batch: Handle, key: *const u8, key_len: usize, value: *const u8, value_len: usize);
            writebatch_delete(batch: Handle, key: *const u8, key_len: usize);
            writebatch_destroy(batch: Handle);
            create_iterator(db: Handle, options: Handle) -> Handle;
            iter_seek(iterator: Handle, key: *const u8, key_len: usize);
            iter_seek_to_last(iterator: Handle);
            iter_next(iterator: Handle);
            iter_prev(iterator: Handle);
            iter_valid(iterator: Handle) -> u8;
            iter_key(iterator: Handle, len: *mut usize) -> *const u8;
            iter_value(iterator: Handle, len: *mut usize) -> *const u8;
            iter_get_error(iterator: Handle, error: Message);
            iter_destroy(iterator: Handle);
        }
    };
}

macro_rules! declare_table {
    (; $($name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {
        /// The functions that both libraries have.
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($kind),*) $(-> $result)?,)*
        }
    };
}

macro_rules! link_table {
    ($library:literal; $($name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {
        static FUNCTIONS: super::lsm::Functions = {
            #[link(name = $library)]
            unsafe extern "C" {
                $(
                    #[link_name = concat!($library, "_", stringify!($name))]
                    fn $name($($argument: $kind),*) $(-> $result)?;
                )*
            }
            super::lsm::Functions { $($name,)* }
        };
    };
}

pub(super) use {common_functions, link_table};

common_functions!(declare_table,);

macro_rules! call {
    ($shared:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: each handle is owned by a value that borrows its parent and frees it only on drop,
        // and the other pointers are to locals and slices that outlive the call.
        unsafe { ($shared.functions.$name)($($argument),*) }
    };
}

/// Makes a call that may leave an error message.
#[inline]
pub fn checked<T>(call: impl FnOnce(Message) -> T) -> Result<T> {
    let mut message = null_mut();
    let result = call(&mut message);
    if !message.is_null() {
        // SAFETY: the library has left a C string. An error ends the process, so it is not freed.
        bail!("{}", unsafe { CStr::from_ptr(message) }.to_string_lossy());
    }
    Ok(result)
}

/// An open database of either library.
pub struct Shared {
    functions: &'static Functions,
    pub db: Handle,
    pub read_options: Handle,
    write_options: Handle,
}

// SAFETY: both libraries let threads share a database, and options that no longer change.
unsafe impl Sync for Shared {}

impl Shared {
    /// Takes over `db`, which must come from the library of `functions`.
    pub fn new(functions: &'static Functions, db: Handle, settings: &Settings) -> Shared {
        let mut this = Shared { functions, db, read_options: null_mut(), write_options: null_mut() };
        this.read_options = call!(this, readoptions_create());
        this.write_options = call!(this, writeoptions_create());
        call!(this, writeoptions_set_sync(this.write_options, settings.synced.into()));
        this
    }

    fn write(&self, fill: impl FnOnce(&mut Batch<'_>) -> Result<()>) -> Result<()> {
        let mut batch = Batch { shared: self, raw: call!(self, writebatch_create()) };
        fill(&mut batch)?;
        checked(|error| call!(self, write(self.db, self.write_options, batch.raw, error)))
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { shared: self, raw: call!(self, create_iterator(self.db, self.read_options)) }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        call!(self, close(self.db));
        call!(self, readoptions_destroy(self.read_options));
        call!(self, writeoptions_destroy(self.write_options));
    }
}

pub struct Batch<'s> {
    shared: &'s Shared,
    pub raw: Handle,
}

impl Batch<'_> {
    pub fn delete(&mut self, key: &[u8]) {
        call!(self.shared, writebatch_delete(self.raw, key.as_ptr(), key.len()));
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        call!(self.shared, writebatch_destroy(self.raw));
    }
}

pub struct Cursor<'s> {
    shared: &'s Shared,
    raw: Handle,
}

impl Cursor<'_> {
    pub fn seek(&mut self, key: &[u8]) {
        call!(self.shared, iter_seek(self.raw, key.as_ptr(), key.len()));
    }

    /// Hands `see` the entries from the current one on, for as long as it returns true.
    #[inline]
    pub fn walk(&mut self, direction: Direction, mut see: impl FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        while call!(self.shared, iter_valid(self.raw)) != 0 {
            let (mut key_len, mut value_len) = (0, 0);
            let key = call!(self.shared, iter_key(self.raw, &mut key_len));
            let value = call!(self.shared, iter_value(self.raw, &mut value_len));
            // SAFETY: the entry stays in place until the iterator moves.
            let (key, value) = unsafe {
                (std::slice::from_raw_parts(key, key_len), std::slice::from_raw_parts(value, value_len))
            };
            if !see(key, value) {
                return Ok(());
            }
            match direction {
                Direction::Forwards => call!(self.shared, iter_next(self.raw)),
                Direction::Backwards => call!(self.shared, iter_prev(self.raw)),
            }
        }
        checked(|error| call!(self.shared, iter_get_error(self.raw, error)))
    }
}

impl Drop for Cursor<'_> {
    fn drop(&mut self) {
        call!(self.shared, iter_destroy(self.raw));
    }
}

pub struct Lsm<A>(A);

impl<A: LsmApi> Getter for &Lsm<A> {
    #[inline]
    fn get(&mut self, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        self.0.get(key, see)
    }
}

impl<A: LsmApi> Store for Lsm<A> {
    const GETS_MANY: bool = A::GETS_MANY;
    const COMPACTS_IN_PLACE: bool = true;

    fn open(dir: &Path, settings: &Settings) -> Result<Self> {
        A::open(dir, settings).map(Lsm)
    }

    fn version(&self) -> String {
        self.0.version()
    }

    fn put_all<'a>(&self, _: Arrival, pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        let shared = self.0.shared();
        shared.write(|batch| {
            for (key, value) in pairs {
                call!(
                    shared,
                    writebatch_put(batch.raw, key.as_ptr(), key.len(), value.as_ptr(), value.len())
                );
            }
            Ok(())
        })
    }

    fn put(&self, _: Commit, key: &[u8], value: &[u8]) -> Result<()> {
        self.put_all(Arrival::Unordered, [(key, value)].into_iter())
    }

    fn update(
        &self,
        commit: Commit,
        key: &[u8],
        buffer: &mut Vec<u8>,
        change: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        buffer.clear();
        self.0.get(key, |value| buffer.extend_from_slice(value))?;
        anyhow::ensure!(!buffer.is_empty(), "a record is missing");
        change(buffer);
        self.put(commit, key, buffer)
    }

    fn delete_all(&self, keys: &Packed) -> Result<()> {
        self.0.shared().write(|batch| {
            keys.iter().for_each(|key| batch.delete(key));
            Ok(())
        })
    }

    fn getter(&self) -> Result<impl Getter> {
        Ok(self)
    }

    fn get_each(&self, keys: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        keys.iter().try_for_each(|key| self.0.get(key, &mut see))
    }

    fn get_many(&self, keys: &Packed, see: impl FnMut(&[u8])) -> Result<()> {
        self.0.get_many(keys, see)
    }

    fn scan(&self, direction: Direction, mut most: usize, mut see: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let mut cursor = self.0.shared().cursor();
        match direction {
            Direction::Forwards => cursor.seek(&[]),
            Direction::Backwards => call!(cursor.shared, iter_seek_to_last(cursor.raw)),
        }
        cursor.walk(direction, |key, value| {
            see(key, value);
            most -= 1;
            most > 0
        })
    }

    fn ranges(&self, starts: &Packed, len: usize, mut see: impl FnMut(&[u8])) -> Result<()> {
        let mut cursor = self.0.shared().cursor();
        starts.iter().try_for_each(|start| {
            let mut left = len;
            cursor.seek(start);
            cursor.walk(Direction::Forwards, |_, value| {
                see(value);
                left -= 1;
                left > 0
            })
        })
    }

    fn add_points(&self, points: &Packed) -> Result<()> {
        self.put_all(Arrival::Unordered, points.split(24))
    }

    fn query(&self, series: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        let mut cursor = self.0.shared().cursor();
        series.iter().try_for_each(|series| {
            cursor.seek(series);
            cursor.walk(Direction::Forwards, |key, _| key.strip_prefix(series).map(&mut see).is_some())
        })
    }

    fn delete_points(&self, series: &[u8], times: Range<&[u8]>) -> Result<()> {
        let (start, end) = ([series, times.start].concat(), [series, times.end].concat());
        self.0.shared().write(|batch| self.0.delete_range(batch, &start..&end))
    }

    fn compact(&mut self, _: &Path) -> Result<()> {
        let shared = self.0.shared();
        call!(shared, compact_range(shared.db, null_mut(), 0, null_mut(), 0));
        Ok(())
    }
}
