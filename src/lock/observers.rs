//! Readers that may read the lock file but not write it, as on a read-only mount or under another user.
//!
//! Such an *observer* cannot take a reader slot. It pins a commit with a shared lock on a byte of the lock file that names
//! the commit, and writers ask the kernel for those locks. That takes system calls, so a writer asks only while an observer
//! is open. It looks for one at least every [`LEASE`], and a new observer lets that time pass before it pins anything.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::byte_locks::lock_file::{self, NAMES, OBSERVING, OPENING, PRESENT, WANTS_OPENING};
use super::lock_file::{PATIENCE, foreign, open_to_map, table_len, wait_to_open};
use super::table::{self, words_for};
use super::{LockTable, Mode, Site, Wait};
use crate::collections::VecMap;
use crate::error::Result;
use crate::os::{self, Facts, LockMode, Mutex, RangeLocks, SharedWords};

/// How long a writer goes by having found no observer.
const LEASE: Duration = Duration::from_millis(5);

/// A name has a process above so many bits. The rest of the byte's number is twice a [`Doing`].
const PID_SHIFT: u32 = 39;

/// What a name says that its process is doing. No protocol depends on it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Doing(u64);

impl Doing {
    pub const OBSERVING: Doing = Doing(0);
    pub const OPENING: Doing = Doing(1);

    /// Commits that lie far apart may share one.
    pub fn pinning(id: u64) -> Doing {
        Doing(2 + id % (1 << (PID_SHIFT - 2)))
    }
}

/// Lists the processes of the observers among the other connections, once for each thing that they are doing.
pub(super) fn names(locks: &RangeLocks) -> io::Result<Vec<(u32, Doing)>> {
    let name = |byte: u64| (((byte - NAMES.start) >> PID_SHIFT) as u32, Doing(byte % (1 << PID_SHIFT) / 2));
    Ok(if os::LISTS_LOCKS {
        Vec::from_iter(list_held(locks, NAMES)?.into_iter().map(name))
    } else {
        Vec::new()
    })
}

/// The kernel names any one lock in a range, so the search goes on to either side of it.
fn list_held(locks: &RangeLocks, range: Range<u64>) -> io::Result<Vec<u64>> {
    let (mut ranges, mut bytes) = (vec![range], Vec::new());
    while let Some(range) = ranges.pop() {
        if let Some(held) = locks.find_held(range.clone())? {
            bytes.push(held.start);
            ranges.extend(
                [range.start..held.start, held.end..range.end].into_iter().filter(|side| !side.is_empty()),
            );
        }
    }
    Ok(bytes)
}

/// An observer's hold on the lock file.
pub struct Observer {
    pub(super) locks: RangeLocks,
    /// The first byte of its names.
    names: u64,
    /// How many transactions pin each commit. The kernel does not count a lock that is taken twice.
    pins: Mutex<VecMap<u64, usize>>,
}

impl Observer {
    /// Takes the opening lock, shared. Returns the lock table too, if other connections keep it up to date.
    /// The result is `None` if this reader cannot observe, or need not.
    pub(super) fn open(site: Site<'_>, mode: Mode) -> Result<Option<(Observer, Option<LockTable>)>> {
        let inherited = site.parent.and_then(|parent| parent.observer()?.locks.inherit());
        let by_name =
            || RangeLocks::open(|| os::open_to_read(site.lock_path.ok_or_else(os::not_found)?)).ok();
        let Some(locks) = os::LISTS_LOCKS.then(|| inherited.or_else(by_name)).flatten() else {
            return Ok(None);
        };
        let names = NAMES.start + (u64::from(std::process::id()) << PID_SHIFT) % (NAMES.end - NAMES.start);
        let (observer, patience) =
            (Observer { locks, names, pins: Mutex::default() }, Wait::Until(Instant::now() + PATIENCE));
        let locks = &observer.locks;
        while locks.is_held_elsewhere(WANTS_OPENING)? && !patience.left().is_zero() {
            std::thread::sleep(Duration::from_millis(1));
        }
        if mode.needs_lock_file() {
            wait_to_open(locks, LockMode::Shared, site)?;
        } else if !patience.lock(locks, OPENING, LockMode::Shared)? {
            return Ok(None);
        }
        [Doing::OPENING, Doing::OBSERVING]
            .into_iter()
            .try_for_each(|doing| locks.lock(observer.name(doing), LockMode::Shared))?;
        let (is_live, facts) = (locks.is_held_elsewhere(PRESENT)?, Facts::of(locks.file())?);
        if !is_live && (mode.caller_locks() || facts.is_deleted()) {
            return Ok(None);
        }
        locks.lock(OBSERVING, LockMode::Shared)?;
        let table = is_live.then(|| join_table(locks, facts, site)).transpose()?;
        Ok(Some((observer, table)))
    }

    fn name(&self, doing: Doing) -> u64 {
        self.names + 2 * doing.0
    }

    /// Releases the opening lock. If other connections are open, it then waits until all of them must have seen this one.
    pub(super) fn finish_opening(&self, has_company: bool) {
        self.locks.unlock(OPENING);
        self.locks.unlock(self.name(Doing::OPENING));
        if has_company {
            std::thread::sleep(LEASE + LEASE / 8);
        }
    }

    /// Pins a commit. As with a reader slot, the caller must then confirm that it is still the head.
    pub fn pin(&self, id: u64) -> io::Result<()> {
        let mut pins = self.pins.lock();
        if pins.get(&id).is_none() {
            self.locks.lock(self.name(Doing::pinning(id)), LockMode::Shared)?;
            self.locks.lock(lock_file::pin(id), LockMode::Shared)?;
        }
        *pins.get_or_default(id) += 1;
        Ok(())
    }

    pub fn unpin(&self, id: u64) {
        let mut pins = self.pins.lock();
        if let Some(count) = pins.get_mut(&id) {
            *count -= 1;
            if *count == 0 {
                pins.remove(&id);
                self.locks.unlock(lock_file::pin(id));
                self.locks.unlock(self.name(Doing::pinning(id)));
            }
        }
    }

    /// The commits that this connection's transactions pin, ascending.
    pub fn pinned(&self) -> Vec<u64> {
        self.pins.lock().iter().map(|&(id, _)| id).collect()
    }
}

/// While this connection is present, no later one takes itself for the first, and so the table stays valid.
fn join_table(locks: &RangeLocks, facts: Facts, site: Site<'_>) -> Result<LockTable> {
    locks.lock(PRESENT, LockMode::Shared)?;
    let words = Some(table_len(locks.file(), facts)? / 8)
        .filter(|&words| words >= words_for(1))
        .ok_or_else(foreign)?;
    let table = match site.parent.filter(|parent| parent.is_shared() && parent.observer().is_some()) {
        Some(parent) if parent.table().0.len() == words => table::LockTable(parent.table().0.clone()),
        _ => {
            let file = open_to_map(
                locks,
                facts.id,
                site.lock_path.unwrap_or(site.data_path),
                File::options().read(true),
            )?;
            table::LockTable(SharedWords::read_only(&file, words)?)
        }
    };
    if !table.identity().fits(table.readers().capacity()) {
        return Err(foreign());
    }
    Ok(table)
}

/// What a connection knows of the observers among the others.
pub struct ObserverCheck {
    start: Instant,
    /// Until so many nanoseconds after the start, none has a pin.
    none_until: AtomicU64,
}

impl Default for ObserverCheck {
    fn default() -> ObserverCheck {
        ObserverCheck { start: Instant::now(), none_until: AtomicU64::new(0) }
    }
}

impl ObserverCheck {
    /// Adds the commits that other connections pin as observers, in no order.
    #[inline]
    pub fn add_pins(&self, locks: &RangeLocks, out: &mut Vec<u64>) -> io::Result<()> {
        let now = self.start.elapsed().as_nanos() as u64;
        if !os::LISTS_LOCKS || now < self.none_until.load(Relaxed) {
            Ok(())
        } else {
            self.ask(locks, now, out)
        }
    }

    #[cold]
    fn ask(&self, locks: &RangeLocks, now: u64, out: &mut Vec<u64>) -> io::Result<()> {
        if !locks.is_held_elsewhere(OBSERVING)? {
            self.none_until.store(now + LEASE.as_nanos() as u64, Relaxed);
            return Ok(());
        }
        out.extend(list_held(locks, lock_file::PINS)?.into_iter().map(lock_file::pinned_by));
        Ok(())
    }
}
