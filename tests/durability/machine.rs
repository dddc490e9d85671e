//! The simulated machine behind the `Disk` seam. The real file plays the page cache, and a log records what
//! the disk was asked to do and what the program was told.

use std::fmt;
use std::fs::{self, File, OpenOptions};
use std::io::{self, IoSlice, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mdbx_store::raw::WalPolicy;
use mdbx_store::{Disk, Options, SystemDisk};
use parking_lot::{Mutex, MutexGuard};

use crate::content::Content;
use crate::platform::{EIO, ENOSPC, FileExt};

/// The bytes of the four meta pages.
pub const META_PAGES_LEN: u64 = 16 << 10;

pub enum Event {
    Write(u64, Vec<u8>),
    SetLen(u64),
    /// A sync ended. It concerns the events before `started_at`.
    Sync {
        started_at: usize,
        failed: bool,
    },
    /// A sync by range ended. It concerns these bytes and no others.
    SyncRange {
        range: Range<u64>,
        failed: bool,
    },
    /// The data file got its name.
    Linked,
    /// That name, and its directory's, are on disk.
    NameSynced,
    /// A commit of this id and content is about to be made.
    Attempt(u64, Arc<Content>),
    /// The program was told that this commit is durable.
    Acknowledged(u64),
    /// What the lock file held at this moment.
    LockFile(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    WritePages,
    WriteMeta,
    /// A write to the log, with its sync by range.
    WriteRecord,
    SetLen,
    Sync,
    SyncDir,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call fails with this code. A write gets half way first.
    Fail(i32),
    /// A write takes only some of its bytes.
    Short,
    /// The call is interrupted by a signal before it does anything.
    Interrupt,
    KillBefore,
    KillAfter,
    /// Like `KillAfter`, but before the sync that is part of a write.
    KillInside,
    /// Just before the call, the system fails to write back the cache. The next sync on each open file description
    /// reports that. This is how Linux behaves, and it is not simulated on Windows.
    FailWriteback,
    /// The call reports success and does nothing, as if the engine had never made it. Of a write with a sync, only
    /// the sync is left out.
    Omit,
}

pub type Faults = Box<dyn FnMut(Call) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct State {
    pub log: Vec<Event>,
    pub faults: Option<Faults>,
    /// The calls that were failed, with their codes.
    pub failures: Vec<(Call, i32)>,
    /// What the file is to hold once the engine has had the cache dropped.
    pub after_eviction: Option<Vec<u8>>,
    is_linked: bool,
    synced_dirs: [bool; 2],
    /// Someone is stopped inside a call, and would be waited for by a dying connection.
    is_racing: bool,
    writeback_errors: u64,
    /// Those that somebody has heard of. A description that is opened later reports only the others.
    reported_errors: u64,
}

/// One boot of a machine with one database.
pub struct Machine {
    pub dir: PathBuf,
    boot: AtomicU64,
    state: Mutex<State>,
}

impl Machine {
    pub fn boot(dir: &Path) -> Arc<Machine> {
        static BOOTS: AtomicU64 = AtomicU64::new(1);
        Machine::with_boot_id(dir, BOOTS.fetch_add(1, Relaxed))
    }

    pub fn with_boot_id(dir: &Path, boot: u64) -> Arc<Machine> {
        let exists = dir.join("data.mdb").exists();
        let state = State { is_linked: exists, synced_dirs: [exists; 2], ..State::default() };
        Arc::new(Machine { dir: dir.to_owned(), boot: boot.into(), state: state.into() })
    }

    /// The cache stays, as it does when a container starts.
    pub fn set_boot_id(&self, boot: u64) {
        self.boot.store(boot, Relaxed);
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn record(&self, event: Event) {
        self.state().log.push(event);
    }

    pub fn set_faults(&self, faults: impl FnMut(Call) -> Option<Fault> + Send + 'static) {
        self.state().faults = Some(Box::new(faults));
    }

    /// Calls are counted from 0.
    pub fn fault_at(&self, call: usize, fault: Fault) {
        let mut calls = 0..;
        self.set_faults(move |_| (calls.next() == Some(call)).then_some(fault));
    }

    pub fn lock_file(&self) -> Vec<u8> {
        fs::read(self.dir.join("lock.mdb")).unwrap_or_default()
    }

    /// A word of the lock file's header, numbered as in `src/lock/table`.
    pub fn lock_word(&self, word: usize) -> u64 {
        self.lock_file()
            .get(word * 8..)
            .and_then(<[u8]>::first_chunk)
            .map_or(0, |bytes| u64::from_ne_bytes(*bytes))
    }

    pub fn patch_lock_file(&self, offset: u64, bytes: &[u8]) {
        if !bytes.is_empty() {
            let file = OpenOptions::new().write(true).open(self.dir.join("lock.mdb")).unwrap();
            file.write_all_at(bytes, offset).unwrap();
        }
    }

    pub fn spawn(self: &Arc<Machine>) -> Arc<Process> {
        let (last_lock_file, race, rival) = Default::default();
        let errors_before = self.state().reported_errors;
        Arc::new(Process { machine: self.clone(), errors_before, last_lock_file, race, rival })
    }
}

impl State {
    /// Whether a sync on this description reports a failed write-back. `at_opening` are the errors that it does not.
    /// The engine leaves a description's offset as it is, so that keeps the count, plus one.
    fn reports_error(&mut self, mut file: &File, at_opening: u64) -> io::Result<bool> {
        let known = file.stream_position()?.checked_sub(1).unwrap_or(at_opening);
        file.seek(SeekFrom::Start(self.writeback_errors + 1))?;
        self.reported_errors = self.writeback_errors;
        Ok(known < self.writeback_errors)
    }

    /// Ends a sync that no fault was meant for.
    fn end_sync(&mut self, call: Call, file: &File, at_opening: u64) -> io::Result<()> {
        if cfg!(windows) || !self.reports_error(file, at_opening)? {
            return Ok(());
        }
        self.failures.push((call, EIO));
        Err(io::Error::from_raw_os_error(EIO))
    }
}

type Race = (Call, Duration, Box<dyn FnOnce() + Send>);

/// One connection's way to the disk.
pub struct Process {
    machine: Arc<Machine>,
    errors_before: u64,
    /// The lock file at the moment of death.
    last_lock_file: Mutex<Option<Vec<u8>>>,
    race: Mutex<Option<Race>>,
    rival: Mutex<Option<JoinHandle<()>>>,
}

impl Process {
    pub fn options(self: &Arc<Process>) -> Options {
        // No thread makes calls that a script does not expect.
        let policy = WalPolicy { in_background: false, ..WalPolicy::default() };
        Options::new().disk(self.clone()).reader_slots(8).sync_interval(None).wal_policy(policy)
    }

    /// Runs `rival` in the middle of the next such call. The call goes on after `patience`, since it may hold a lock
    /// that the rival wants.
    pub fn race(&self, call: Call, patience: Duration, rival: impl FnOnce() + Send + 'static) {
        *self.race.lock() = Some((call, patience, Box::new(rival)));
    }

    pub fn end_race(&self) {
        self.race.lock().take();
        if let Some(rival) = self.rival.lock().take() {
            rival.join().unwrap();
            self.machine.state().is_racing = false;
        }
    }

    pub fn is_dead(&self) -> bool {
        self.last_lock_file.lock().is_some()
    }

    /// From now on its calls do nothing. Drop its environment, then call [`bury`](Self::bury).
    pub fn kill(&self) {
        self.last_lock_file.lock().get_or_insert_with(|| self.machine.lock_file());
    }

    /// Undoes what the engine did to the lock file after the moment of death.
    pub fn bury(&self) {
        self.last_lock_file.lock().iter().for_each(|bytes| self.machine.patch_lock_file(0, bytes));
    }

    /// `perform` gets the fault, if it has a part to play in it.
    fn call(
        &self,
        call: Call,
        perform: impl FnOnce(&mut State, usize, Option<Fault>) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let dead = || Err(io::Error::other("the process is dead"));
        if self.is_dead() {
            return dead();
        }
        let started_at = self.machine.state().log.len();
        let race = self.race.lock().take_if(|race| race.0 == call);
        if let Some((_, patience, rival)) = race {
            self.machine.state().is_racing = true;
            let (running, ended) = mpsc::channel::<()>();
            *self.rival.lock() = Some(thread::spawn(move || {
                let _running = running;
                rival();
            }));
            if ended.recv_timeout(patience) == Err(mpsc::RecvTimeoutError::Disconnected) {
                self.end_race();
            }
        }
        let state = &mut *self.machine.state();
        if !state.is_linked && self.machine.dir.join("data.mdb").exists() {
            state.is_linked = true;
            state.log.push(Event::Linked);
        }
        match state.faults.as_mut().and_then(|faults| faults(call)) {
            Some(Fault::Interrupt) => Err(io::ErrorKind::Interrupted.into()),
            Some(Fault::Omit) if call == Call::WriteRecord => perform(state, started_at, Some(Fault::Omit)),
            Some(Fault::Omit) => Ok(0),
            Some(fault @ Fault::Fail(code)) => {
                perform(state, started_at, Some(fault))?;
                state.failures.push((call, code));
                Err(io::Error::from_raw_os_error(code))
            }
            Some(fault @ (Fault::KillBefore | Fault::KillAfter | Fault::KillInside)) if !state.is_racing => {
                if fault != Fault::KillBefore {
                    perform(state, started_at, Some(fault))?;
                }
                self.kill();
                dead()
            }
            // A file that has no name yet is opened anew once it has.
            Some(Fault::FailWriteback) if state.is_linked && cfg!(unix) => {
                state.log.push(Event::Sync { started_at: state.log.len(), failed: true });
                state.writeback_errors += 1;
                perform(state, started_at, None)
            }
            fault => perform(state, started_at, fault.filter(|&fault| fault == Fault::Short)),
        }
    }
}

/// Writes to the cache, and gives the number of bytes.
fn write(state: &mut State, file: &File, offset: u64, mut bytes: Vec<u8>, is_cut: bool) -> io::Result<usize> {
    if is_cut {
        bytes.truncate(bytes.len() * 3 / 7 + 1);
    }
    file.write_all_at(&bytes, offset)?;
    let written = bytes.len();
    state.log.push(Event::Write(offset, bytes));
    Ok(written)
}

impl Disk for Process {
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let call = if offset < META_PAGES_LEN { Call::WriteMeta } else { Call::WritePages };
        self.call(call, |state, _, fault| {
            let bytes = parts.iter().map(|part| &**part).collect::<Vec<_>>().concat();
            write(state, file, offset, bytes, matches!(fault, Some(Fault::Fail(_) | Fault::Short)))
        })
    }

    fn syncs_ranges(&self) -> bool {
        true
    }

    fn write_synced(&self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        let call = if offset < META_PAGES_LEN { Call::WriteMeta } else { Call::WriteRecord };
        self.call(call, |state, _, fault| {
            // With no room the write fails, and otherwise the sync.
            let is_cut = matches!(fault, Some(Fault::Fail(ENOSPC) | Fault::Short));
            let written = write(state, file, offset, bytes.to_vec(), is_cut)?;
            if !matches!(fault, Some(Fault::Omit | Fault::KillInside | Fault::Fail(ENOSPC))) {
                let failed = matches!(fault, Some(Fault::Fail(_)));
                state.log.push(Event::SyncRange { range: offset..offset + written as u64, failed });
            }
            if matches!(fault, None | Some(Fault::Short)) {
                state.end_sync(call, file, state.reported_errors)?;
            }
            Ok(written)
        })
    }

    fn set_len(&self, file: &File, len: u64) -> io::Result<()> {
        let perform = |state: &mut State, _, fault| {
            if !matches!(fault, Some(Fault::Fail(_))) {
                SystemDisk.set_len(file, len)?;
                state.log.push(Event::SetLen(len));
            }
            Ok(0)
        };
        self.call(Call::SetLen, perform).map(drop)
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        let perform = |state: &mut State, started_at, fault| {
            state.log.push(Event::Sync { started_at, failed: matches!(fault, Some(Fault::Fail(_))) });
            if matches!(fault, None | Some(Fault::Short)) {
                state.end_sync(Call::Sync, file, self.errors_before)?;
            }
            Ok(0)
        };
        self.call(Call::Sync, perform).map(drop)
    }

    fn allocate(&self, _: &File, _: Range<u64>) -> io::Result<bool> {
        Ok(true)
    }

    /// It promises nothing, but takes a failure that the next sync would have reported.
    fn write_back(&self, file: &File, _: Range<u64>) -> io::Result<()> {
        self.machine.state().end_sync(Call::Sync, file, self.errors_before)
    }

    fn evict(&self, _: &File) {
        if let Some(disk) = self.machine.state().after_eviction.take() {
            crate::crash::overwrite(&self.machine.dir.join("data.mdb"), &disk);
        }
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let perform = |state: &mut State, _, fault| {
            if !matches!(fault, Some(Fault::Fail(_))) && state.synced_dirs != [true; 2] {
                state.synced_dirs[0] |= dir == self.machine.dir && state.is_linked;
                state.synced_dirs[1] |= Some(dir) == self.machine.dir.parent();
                state.log.extend((state.synced_dirs == [true; 2]).then_some(Event::NameSynced));
            }
            Ok(0)
        };
        self.call(Call::SyncDir, perform).map(drop)
    }

    fn boot_id(&self) -> u64 {
        self.machine.boot.load(Relaxed)
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").finish_non_exhaustive()
    }
}
