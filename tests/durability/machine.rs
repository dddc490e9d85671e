//! The simulated machine behind the `Disk` seam. The real file plays the page cache, and a log records what
//! the disk was asked to do and what the program was told.

use std::fmt;
use std::fs::{self, File, OpenOptions};
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mdbx_store::{Disk, Options, SystemDisk};
use parking_lot::{Mutex, MutexGuard};

use crate::content::Content;

/// The bytes of the four meta slots.
pub const SLOTS_LEN: u64 = 16 << 10;

pub enum Event {
    Write(u64, Vec<u8>),
    SetLen(u64),
    /// A sync ended. It concerns the events before `started_at`.
    Sync {
        started_at: usize,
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
    WriteSlot,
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
    /// The call reports success and does nothing, as if the engine had never made it.
    Omit,
}

pub type Faults = Box<dyn FnMut(Call) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct State {
    pub log: Vec<Event>,
    pub faults: Option<Faults>,
    /// The calls that were failed, with their codes.
    pub failures: Vec<(Call, i32)>,
    is_linked: bool,
    synced_dirs: [bool; 2],
    /// Someone is stopped inside a call, and would be waited for by a dying opener.
    is_racing: bool,
}

/// One boot of a machine with one database.
pub struct Machine {
    pub dir: PathBuf,
    boot: u64,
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
        Arc::new(Machine { dir: dir.to_owned(), boot, state: state.into() })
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

    pub fn patch_lock_file(&self, offset: u64, bytes: &[u8]) {
        if !bytes.is_empty() {
            let file = OpenOptions::new().write(true).open(self.dir.join("lock.mdb")).unwrap();
            file.write_all_at(bytes, offset).unwrap();
        }
    }

    pub fn spawn(self: &Arc<Machine>) -> Arc<Process> {
        Arc::new(Process { machine: self.clone(), last_lock_file: Mutex::default(), race: Mutex::default() })
    }
}

type Race = (Call, Box<dyn FnOnce() + Send>);

/// One opener's way to the disk.
pub struct Process {
    machine: Arc<Machine>,
    /// The lock file at the moment of death.
    last_lock_file: Mutex<Option<Vec<u8>>>,
    race: Mutex<Option<Race>>,
}

impl Process {
    pub fn options(self: &Arc<Process>) -> Options {
        Options::new().disk(self.clone()).reader_slots(8).sync_interval(None)
    }

    /// Runs `rival` in the middle of the next such call.
    pub fn race(&self, call: Call, rival: impl FnOnce() + Send + 'static) {
        *self.race.lock() = Some((call, Box::new(rival)));
    }

    pub fn cancel_race(&self) {
        self.race.lock().take();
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
        if let Some((_, rival)) = race {
            self.machine.state().is_racing = true;
            rival();
            self.machine.state().is_racing = false;
        }
        let state = &mut *self.machine.state();
        if !state.is_linked && self.machine.dir.join("data.mdb").exists() {
            state.is_linked = true;
            state.log.push(Event::Linked);
        }
        match state.faults.as_mut().and_then(|faults| faults(call)) {
            Some(Fault::Interrupt) => Err(io::Error::from_raw_os_error(libc::EINTR)),
            Some(Fault::Omit) => Ok(0),
            Some(fault @ Fault::Fail(code)) => {
                perform(state, started_at, Some(fault))?;
                state.failures.push((call, code));
                Err(io::Error::from_raw_os_error(code))
            }
            Some(fault @ (Fault::KillBefore | Fault::KillAfter)) if !state.is_racing => {
                if fault == Fault::KillAfter {
                    perform(state, started_at, None)?;
                }
                self.kill();
                dead()
            }
            fault => perform(state, started_at, fault.filter(|&fault| fault == Fault::Short)),
        }
    }
}

impl Disk for Process {
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let call = if offset < SLOTS_LEN { Call::WriteSlot } else { Call::WritePages };
        self.call(call, |state, _, fault| {
            let mut bytes = parts.iter().map(|part| &**part).collect::<Vec<_>>().concat();
            if fault.is_some() {
                bytes.truncate(bytes.len() * 3 / 7 + 1);
            }
            file.write_all_at(&bytes, offset)?;
            let written = bytes.len();
            state.log.push(Event::Write(offset, bytes));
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

    fn sync(&self, _: &File) -> io::Result<()> {
        let perform = |state: &mut State, started_at, fault| {
            state.log.push(Event::Sync { started_at, failed: matches!(fault, Some(Fault::Fail(_))) });
            Ok(0)
        };
        self.call(Call::Sync, perform).map(drop)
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
        self.machine.boot
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").finish_non_exhaustive()
    }
}
