//! The adapter for Berkeley DB and WiredTiger, through the C in `shims`.
//!
//! A point's series, time and sequence number make up its key.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};

use super::store::{Arrival, Commit, Direction, Getter, Settings, Store};
use crate::records::Packed;

type Handle = *mut c_void;

const ABSENT: c_int = -1;
/// The call lost a conflict with another thread, and changed nothing.
const RETRY: c_int = -2;

#[repr(C)]
struct Bytes(*const u8, usize);

/// `struct shim` of `shims/shim.h`.
#[repr(C)]
pub struct Shim {
    version: extern "C" fn() -> *const c_char,
    describe: extern "C" fn(c_int) -> *const c_char,
    open: unsafe extern "C" fn(*const c_char, usize, bool, bool, *mut Handle) -> c_int,
    checkpoint: unsafe extern "C" fn(Handle) -> c_int,
    close: unsafe extern "C" fn(Handle) -> c_int,
    attach: unsafe extern "C" fn(Handle, *mut Handle) -> c_int,
    detach: unsafe extern "C" fn(Handle),
    rest: unsafe extern "C" fn(Handle) -> c_int,
    get: unsafe extern "C" fn(Handle, Bytes, *mut Bytes) -> c_int,
    seek: unsafe extern "C" fn(Handle, *mut Bytes, *mut Bytes) -> c_int,
    step: unsafe extern "C" fn(Handle, bool, bool, *mut Bytes, *mut Bytes) -> c_int,
    begin: unsafe extern "C" fn(Handle, bool) -> c_int,
    commit: unsafe extern "C" fn(Handle) -> c_int,
    put: unsafe extern "C" fn(Handle, Bytes, Bytes) -> c_int,
    remove: unsafe extern "C" fn(Handle, Bytes) -> c_int,
    remove_between: unsafe extern "C" fn(Handle, Bytes, Bytes) -> c_int,
    compact: unsafe extern "C" fn(Handle) -> c_int,
}

pub trait Library {
    fn shim() -> &'static Shim;
}

macro_rules! library {
    ($feature:literal, $name:ident, $table:ident) => {
        #[cfg(feature = $feature)]
        pub struct $name;

        #[cfg(feature = $feature)]
        impl Library for $name {
            fn shim() -> &'static Shim {
                unsafe extern "C" {
                    safe static $table: Shim;
                }
                &$table
            }
        }
    };
}

library!("bdb", BerkeleyDb, bdb_shim);
library!("wiredtiger", WiredTiger, wiredtiger_shim);

macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        // SAFETY: a store is closed only on drop, after its sessions; a session has one user at a time;
        // and the other pointers are to locals and slices that outlive the call.
        unsafe { (L::shim().$name)($($argument),*) }
    };
}

#[inline]
fn lend(bytes: &[u8]) -> Bytes {
    Bytes(bytes.as_ptr(), bytes.len())
}

#[inline]
fn borrow<'a>(bytes: Bytes) -> &'a [u8] {
    // SAFETY: callers pass what a successful call left, and are done with it before the next call.
    unsafe { std::slice::from_raw_parts(bytes.0, bytes.1) }
}

fn text(string: *const c_char) -> String {
    // SAFETY: callers pass a C string that the library keeps.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

#[inline]
fn found<L: Library>(code: c_int) -> Result<bool> {
    match code {
        0 => Ok(true),
        ABSENT => Ok(false),
        RETRY => bail!("a transaction met a conflict"),
        _ => bail!("{}", text((L::shim().describe)(code))),
    }
}

#[inline]
fn check<L: Library>(code: c_int) -> Result<()> {
    ensure!(found::<L>(code)?, "a record is missing");
    Ok(())
}

#[inline]
fn retried(mut call: impl FnMut() -> c_int) -> c_int {
    loop {
        let code = call();
        if code != RETRY {
            return code;
        }
    }
}

pub struct Shimmed<L: Library> {
    raw: Handle,
    /// Sessions are slow to make, so they are kept for the next call.
    idle: Mutex<Vec<Handle>>,
    _library: std::marker::PhantomData<L>,
}

// SAFETY: threads may share a store, and hand a session from one to another.
unsafe impl<L: Library> Sync for Shimmed<L> {}

struct Session<'s, L: Library> {
    store: &'s Shimmed<L>,
    raw: Handle,
}

impl<L: Library> Shimmed<L> {
    #[inline]
    fn session(&self) -> Result<Session<'_, L>> {
        let mut raw = self.idle.lock().ok().context("a thread panicked")?.pop().unwrap_or(null_mut());
        if raw.is_null() {
            check::<L>(call!(attach(self.raw, &mut raw)))?;
        }
        Ok(Session { store: self, raw })
    }

    fn write(&self, arrival: Arrival, work: impl FnOnce(Handle) -> Result<()>) -> Result<()> {
        let session = self.session()?;
        check::<L>(call!(begin(session.raw, arrival == Arrival::Ascending)))?;
        work(session.raw)?;
        check::<L>(call!(commit(session.raw)))
    }
}

impl<L: Library> Drop for Shimmed<L> {
    fn drop(&mut self) {
        for session in self.idle.get_mut().into_iter().flatten() {
            call!(detach(*session));
        }
        check::<L>(call!(close(self.raw))).expect("closing");
    }
}

impl<L: Library> Session<'_, L> {
    #[inline]
    fn find(&self, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        let mut value = lend(&[]);
        if found::<L>(retried(|| call!(get(self.raw, lend(key), &mut value))))? {
            see(borrow(value));
        }
        Ok(())
    }

    /// Hands `see` the entries from `start` on, or from an end, for as long as it returns true.
    #[inline]
    fn walk(
        &self,
        start: Option<&[u8]>,
        direction: Direction,
        mut see: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<()> {
        let (forwards, far) = (direction == Direction::Forwards, start.is_none());
        let mut start = start;
        loop {
            let (mut key, mut value) = (lend(start.unwrap_or_default()), lend(&[]));
            let code = match start.take() {
                Some(_) => call!(seek(self.raw, &mut key, &mut value)),
                None => call!(step(self.raw, forwards, far, &mut key, &mut value)),
            };
            if !found::<L>(code)? || !see(borrow(key), borrow(value)) {
                return Ok(());
            }
        }
    }
}

impl<L: Library> Drop for Session<'_, L> {
    fn drop(&mut self) {
        check::<L>(call!(rest(self.raw))).expect("closing a cursor");
        if let Ok(mut idle) = self.store.idle.lock() {
            idle.push(self.raw);
        }
    }
}

impl<L: Library> Getter for Session<'_, L> {
    #[inline]
    fn get(&mut self, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        self.find(key, see)?;
        check::<L>(call!(rest(self.raw)))
    }
}

impl<L: Library> Store for Shimmed<L> {
    const COMPACTS_IN_PLACE: bool = true;

    fn open(dir: &Path, settings: &Settings) -> Result<Self> {
        let (path, mut raw) = (CString::new(dir.as_os_str().as_bytes())?, null_mut());
        let Settings { synced, read_only, .. } = *settings;
        check::<L>(call!(open(path.as_ptr(), settings.cache(), synced, read_only, &mut raw)))?;
        Ok(Shimmed { raw, idle: Mutex::default(), _library: std::marker::PhantomData })
    }

    fn version(&self) -> String {
        text((L::shim().version)())
    }

    fn put_all<'a>(
        &self,
        arrival: Arrival,
        mut pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<()> {
        self.write(arrival, |session| {
            pairs.try_for_each(|(key, value)| check::<L>(call!(put(session, lend(key), lend(value)))))
        })
    }

    fn put(&self, _: Commit, key: &[u8], value: &[u8]) -> Result<()> {
        let session = self.session()?;
        check::<L>(retried(|| call!(put(session.raw, lend(key), lend(value)))))
    }

    fn update(
        &self,
        _: Commit,
        key: &[u8],
        buffer: &mut Vec<u8>,
        change: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let session = self.session()?;
        buffer.clear();
        session.find(key, |value| buffer.extend_from_slice(value))?;
        ensure!(!buffer.is_empty(), "a record is missing");
        change(buffer);
        check::<L>(retried(|| call!(put(session.raw, lend(key), lend(buffer)))))
    }

    fn delete_all(&self, keys: &Packed) -> Result<()> {
        self.write(Arrival::Unordered, |session| {
            keys.iter().try_for_each(|key| check::<L>(call!(remove(session, lend(key)))))
        })
    }

    fn flush(&self) -> Result<()> {
        check::<L>(call!(checkpoint(self.raw)))
    }

    fn getter(&self) -> Result<impl Getter> {
        self.session()
    }

    fn get_each(&self, keys: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        let session = self.session()?;
        keys.iter().try_for_each(|key| session.find(key, &mut see))
    }

    fn scan(&self, direction: Direction, mut most: usize, mut see: impl FnMut(&[u8], &[u8])) -> Result<()> {
        self.session()?.walk(None, direction, |key, value| {
            see(key, value);
            most -= 1;
            most > 0
        })
    }

    fn ranges(&self, starts: &Packed, len: usize, mut see: impl FnMut(&[u8])) -> Result<()> {
        let session = self.session()?;
        starts.iter().try_for_each(|start| {
            let mut left = len;
            session.walk(Some(start), Direction::Forwards, |_, value| {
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
        let session = self.session()?;
        series.iter().try_for_each(|series| {
            let within = |key: &[u8], _: &[u8]| key.strip_prefix(series).map(&mut see).is_some();
            session.walk(Some(series), Direction::Forwards, within)
        })
    }

    fn delete_points(&self, series: &[u8], times: Range<&[u8]>) -> Result<()> {
        let (start, end) = ([series, times.start].concat(), [series, times.end].concat());
        self.write(Arrival::Unordered, |session| {
            check::<L>(call!(remove_between(session, lend(&start), lend(&end))))
        })
    }

    fn compact(&mut self, _: &Path) -> Result<()> {
        let session = self.session()?;
        check::<L>(call!(compact(session.raw)))
    }
}
