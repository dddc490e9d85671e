//! Numbered locks on a file, owned by one handle, which the system releases when the process dies.
//!
//! Windows enforces its locks on reads and writes, and has no call that asks about one. So each number stands for a
//! stretch of offsets far beyond any file's end:
//!
//! | Offset | Locked |
//! |---|---|
//! | the first | in the mode that was asked for |
//! | the second | exclusively, by the one waiter whose turn is next |
//! | all others | each holder locks one exclusively, as its *mark* |
//!
//! To ask is to try for a shared lock on all the marks. Only the marks of other handles prevent that, and those who ask
//! at once do not take each other for holders.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::windows::io::AsRawHandle;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use windows_sys::Win32::Foundation::{ERROR_LOCK_VIOLATION, GENERIC_READ};
use windows_sys::Win32::Storage::FileSystem::{
    LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFileEx,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::handle::{check, is_among, reopen};
use crate::os::{LockMode, Mutex, random_id};

const FIRST_OFFSET: u64 = 1 << 62;
const STRETCH: u64 = 1 << 24;
const LMDBS_BYTE: Range<u64> = 0..1;

#[derive(Clone, Copy)]
struct Stretch(u64);

impl Stretch {
    fn of(number: u64) -> Stretch {
        debug_assert!(number < FIRST_OFFSET / STRETCH);
        Stretch(FIRST_OFFSET + number * STRETCH)
    }

    fn lock(self) -> Range<u64> {
        self.0..self.0 + 1
    }

    fn turn(self) -> Range<u64> {
        self.0 + 1..self.0 + 2
    }

    fn marks(self) -> Range<u64> {
        self.0 + 2..self.0 + STRETCH
    }

    fn any_mark(self) -> Range<u64> {
        let mark = self.marks().start + random_id() as u64 % (STRETCH - 2);
        mark..mark + 1
    }
}

struct Held {
    number: u64,
    mode: LockMode,
    mark: Range<u64>,
}

pub struct RangeLocks {
    /// It holds all locks, so that they go together if the process dies.
    file: File,
    /// The system would count a lock that is taken twice.
    held: Mutex<Vec<Held>>,
    has_lmdbs_byte: AtomicBool,
}

impl RangeLocks {
    /// No call tells which bytes are locked.
    pub fn find_held(&self, _: Range<u64>) -> io::Result<Option<Range<u64>>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn open(open: impl FnOnce() -> io::Result<File>) -> io::Result<RangeLocks> {
        Ok(RangeLocks { file: open()?, held: Mutex::default(), has_lmdbs_byte: false.into() })
    }

    /// No process is forked from another.
    pub fn inherit(&self) -> Option<RangeLocks> {
        None
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Waits for the lock.
    pub fn lock(&self, number: u64, mode: LockMode) -> io::Result<()> {
        if self.try_lock(number, mode)? {
            return Ok(());
        }
        // A call that waits holds up all others on its handle. So another handle waits for the lock, and lets it go
        // again. Two that did so at once would pass it back and forth.
        let (spare, stretch) = (reopen(&self.file, GENERIC_READ, 0)?, Stretch::of(number));
        wait_for(&spare, stretch.turn(), LockMode::Exclusive)?;
        while !self.try_lock(number, mode)? {
            wait_for(&spare, stretch.lock(), mode)?;
            release(&spare, stretch.lock());
        }
        release(&spare, stretch.turn());
        Ok(())
    }

    /// A lock that is held cannot change its mode.
    pub fn try_lock(&self, number: u64, mode: LockMode) -> io::Result<bool> {
        let (mut held, stretch) = (self.held.lock(), Stretch::of(number));
        if let Some(same) = held.iter().find(|held| held.number == number) {
            return if same.mode == mode { Ok(true) } else { Err(io::ErrorKind::Unsupported.into()) };
        }
        if !try_for(&self.file, stretch.lock(), mode)? {
            return Ok(false);
        }
        let mark = self.place_mark(stretch).inspect_err(|_| release(&self.file, stretch.lock()))?;
        held.push(Held { number, mode, mark });
        Ok(true)
    }

    /// It is held up only by another holder's mark in the same place, and by those who are asking just now.
    fn place_mark(&self, stretch: Stretch) -> io::Result<Range<u64>> {
        loop {
            let mark = stretch.any_mark();
            if try_for(&self.file, mark.clone(), LockMode::Exclusive)? {
                return Ok(mark);
            }
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    /// LMDB resets a lock file whose first byte it can lock. From here on, that byte can be written only through a map.
    pub fn ward_off_lmdb(&self) -> io::Result<()> {
        wait_for(&self.file, LMDBS_BYTE, LockMode::Shared)?;
        self.has_lmdbs_byte.store(true, Relaxed);
        Ok(())
    }

    pub fn unlock(&self, number: u64) {
        self.held.lock().extract_if(.., |held| held.number == number).for_each(|held| self.let_go(held));
    }

    fn let_go(&self, held: Held) {
        release(&self.file, held.mark);
        release(&self.file, Stretch::of(held.number).lock());
    }

    /// Whether another handle holds the lock, in either mode.
    pub fn is_held_elsewhere(&self, number: u64) -> io::Result<bool> {
        let (_one_at_a_time, marks) = (self.held.lock(), Stretch::of(number).marks());
        let is_free = try_for(&self.file, marks.clone(), LockMode::Shared)?;
        if is_free {
            release(&self.file, marks);
        }
        Ok(!is_free)
    }
}

impl Drop for RangeLocks {
    /// Closing may take its time to release them. The last goes first, as it may have been taken under the others.
    fn drop(&mut self) {
        if *self.has_lmdbs_byte.get_mut() {
            release(&self.file, LMDBS_BYTE);
        }
        std::mem::take(self.held.get_mut()).into_iter().rev().for_each(|held| self.let_go(held));
    }
}

fn request(file: &File, range: Range<u64>, mode: LockMode, flags: u32) -> io::Result<()> {
    let flags = flags | if mode == LockMode::Exclusive { LOCKFILE_EXCLUSIVE_LOCK } else { 0 };
    let len = (range.end - range.start) as u32;
    // SAFETY: the handle is synchronous, so the call is done with the offset when it returns.
    check(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, len, 0, &mut at(range.start)) })
}

fn wait_for(file: &File, range: Range<u64>, mode: LockMode) -> io::Result<()> {
    request(file, range, mode, 0)
}

fn try_for(file: &File, range: Range<u64>, mode: LockMode) -> io::Result<bool> {
    match request(file, range, mode, LOCKFILE_FAIL_IMMEDIATELY) {
        Err(error) if is_among(&error, &[ERROR_LOCK_VIOLATION]) => Ok(false),
        result => result.map(|()| true),
    }
}

/// `range` is exactly one that was locked.
fn release(file: &File, range: Range<u64>) {
    let len = (range.end - range.start) as u32;
    // SAFETY: as in `request`.
    unsafe { UnlockFileEx(file.as_raw_handle(), 0, len, 0, &mut at(range.start)) };
}

fn at(offset: u64) -> OVERLAPPED {
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.Offset = offset as u32;
    place.Anonymous.Anonymous.OffsetHigh = (offset >> 32) as u32;
    place
}

/// A shared lock on a file that is open for reading.
pub struct LastingLock {
    _locks: RangeLocks,
}

impl LastingLock {
    /// Returns `None` if someone holds that number exclusively.
    pub fn take(file: &File, number: u64) -> io::Result<Option<LastingLock>> {
        let locks = RangeLocks::open(|| reopen(file, GENERIC_READ, 0))?;
        Ok(locks.try_lock(number, LockMode::Shared)?.then_some(LastingLock { _locks: locks }))
    }
}

/// Whether any handle of the file holds a lock of that number.
pub fn is_locked_elsewhere(file: &File, number: u64) -> io::Result<bool> {
    RangeLocks::open(|| reopen(file, GENERIC_READ, 0))?.is_held_elsewhere(number)
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn handles<const N: usize>() -> (tempfile::NamedTempFile, [RangeLocks; N]) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let handles = [(); N].map(|()| RangeLocks::open(|| File::open(&file)).unwrap());
        (file, handles)
    }

    /// Wine lets a handle read and write what another has locked, so this asks whether it could lock all of that.
    #[test]
    fn no_numbered_lock_lies_on_a_byte_that_a_file_can_have() {
        const LARGEST_FILE: u64 = 1 << 60;
        let (_file, [holder, other]) = handles();
        let is_every_byte_free = || {
            let (flags, high) =
                (LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, (LARGEST_FILE >> 32) as u32);
            let handle = other.file.as_raw_handle();
            // SAFETY: as in `request`.
            unsafe {
                LockFileEx(handle, flags, 0, 0, high, &mut at(0)) != 0
                    && UnlockFileEx(handle, 0, 0, high, &mut at(0)) != 0
            }
        };
        for number in (0..16).chain([1 << 32, (1 << 32) + 65535]) {
            holder
                .lock(number, if number % 2 == 0 { LockMode::Shared } else { LockMode::Exclusive })
                .unwrap();
            assert!(other.is_held_elsewhere(number).unwrap() && is_every_byte_free(), "{number}");
        }
        wait_for(&holder.file, 5..6, LockMode::Shared).unwrap();
        assert!(!is_every_byte_free());
    }

    #[test]
    fn neither_its_own_lock_nor_another_question_passes_for_a_holder() {
        let (_file, [holder, first, second]) = handles();
        holder.lock(0, LockMode::Shared).unwrap();
        holder.lock(0, LockMode::Shared).unwrap();
        assert!(!holder.is_held_elsewhere(0).unwrap() && first.is_held_elsewhere(0).unwrap());
        holder.unlock(0);
        thread::scope(|scope| {
            for asker in [&first, &second] {
                scope.spawn(|| assert!((0..2000).all(|_| !asker.is_held_elsewhere(0).unwrap())));
            }
        });
    }

    #[test]
    fn waiters_exclude_each_other_and_all_get_their_turn() {
        let ((_file, handles), inside) = (handles::<4>(), parking_lot::Mutex::new(0));
        thread::scope(|scope| {
            for locks in &handles {
                scope.spawn(|| {
                    for _ in 0..100 {
                        locks.lock(3, LockMode::Exclusive).unwrap();
                        let mut count = inside.try_lock().expect("two hold the lock");
                        *count += u32::from(!locks.is_held_elsewhere(3).unwrap());
                        drop(count);
                        locks.unlock(3);
                    }
                });
            }
        });
        assert_eq!(inside.into_inner(), 400);
    }
}
