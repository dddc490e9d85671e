//! The child's side: it carries out one order a line, and answers each with a number or an error.

use std::fs::File;
use std::io::{self, BufRead, IoSlice, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{env, process};

use mdbx_store::{Disk, Durability, Env, Options, ReadTxn, Result, SystemDisk, WriteTxn, raw};

use crate::system::standard_input as socket;
use crate::{child, history, system, worker};

/// Kills the process just before or after a chosen call. At zero it is not armed. With its flag set, the next sync of the WAL
/// stops the process.
#[derive(Debug, Default)]
struct Fuse(AtomicU64, AtomicBool);

impl Fuse {
    fn around<T>(&self, call: impl FnOnce() -> T) -> T {
        let burn = || {
            if self.0.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) == Ok(1) {
                system::kill(process::id());
            }
        };
        burn();
        let result = call();
        burn();
        result
    }
}

impl Disk for Fuse {
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.around(|| SystemDisk.write(file, offset, parts))
    }

    fn allocate(&self, file: &File, range: Range<u64>) -> io::Result<bool> {
        self.around(|| SystemDisk.allocate(file, range))
    }

    fn deallocate(&self, file: &File, range: Range<u64>) {
        self.around(|| SystemDisk.deallocate(file, range))
    }

    fn sync_range(&self, file: &File, range: Range<u64>) -> io::Result<()> {
        #[cfg(unix)]
        if range.start >= history::META_PAGES_END && self.1.swap(false, SeqCst) {
            system::stop_this_process();
        }
        self.around(|| SystemDisk.sync_range(file, range))
    }

    fn set_len(&self, file: &File, len: u64) -> io::Result<()> {
        self.around(|| SystemDisk.set_len(file, len))
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        self.around(|| SystemDisk.sync(file))
    }
}

#[derive(Default)]
struct Puppet {
    path: PathBuf,
    fuse: Arc<Fuse>,
    env: Option<Env>,
    reader: Option<ReadTxn>,
    writer: Option<WriteTxn<'static>>,
}

impl Puppet {
    fn open(&mut self, options: Options) -> Result<()> {
        self.env = Some(options.sync_interval(None).disk(self.fuse.clone()).open(&self.path)?);
        Ok(())
    }

    fn env(&self) -> &Env {
        self.env.as_ref().expect("the database is not open")
    }

    fn carry_out(&mut self, order: &str) -> Result<u64> {
        let (verb, number) =
            order.split_once(' ').map_or((order, 0), |(verb, rest)| (verb, rest.parse().unwrap()));
        match verb {
            "advance" => return history::advance(self.env(), number),
            "check" => return history::check(self.env()),
            "hold" => return Ok(self.reader.insert(self.env().read()?).id()),
            "roll" => return history::roll(self.env(), number),
            "hold-named" => {
                return Ok(self.reader.insert(self.env().read_snapshot(&number.to_string())?).id());
            }
            "verify" => return history::verify(self.reader.as_ref().unwrap()),
            "verify-steps" => return history::verify_steps(self.reader.as_ref().unwrap()),
            "begin" => return history::write(self.writer.insert(self.env().write()?)),
            "wait-after" => return Ok(self.env().wait_for_commit(number, Duration::MAX)?.unwrap().id()),
            "pid" => return Ok(process::id().into()),
            "outer-pid" => return Ok(std::fs::read_link("/proc/self")?.to_string_lossy().parse().unwrap()),
            "open" => self.open(Options::new())?,
            "open-logging" => self.open(Options::new().wal_policy(history::eager_wal()))?,
            "open-caller-locks" => {
                self.open(Options::new().caller_locks(true).wal_policy(history::eager_wal()))?
            }
            "open-deferred" => self.open(Options::new().durability(Durability::Deferred))?,
            "open-read-only" => self.open(Options::new().read_only(true))?,
            // SAFETY: the test keeps its writers away from this puppet's snapshots.
            "open-unprotected" => self.open(unsafe { Options::new().unprotected() })?,
            "open-unlocked" => self.open(Options::new().unlocked(true))?,
            "release" => self.reader = None,
            "commit" => self.writer.take().unwrap().commit()?,
            "sync" => self.env().sync()?,
            "close" => self.env.take().unwrap().close()?,
            #[cfg(unix)]
            "drop-privileges" => system::drop_privileges(),
            "die-at" => self.fuse.0.store(number, SeqCst),
            #[cfg(unix)]
            "die-before-waking" => return Ok(system::die_before_waking().into()),
            "keep-writing" => worker::start(self.path.clone(), number, worker::Role::Writer),
            "keep-reading" => worker::start(self.path.clone(), number, worker::Role::Reader),
            "keep-house" => worker::start(self.path.clone(), number, worker::Role::Keeper),
            "commit-from-threads" => worker::commit_from_threads(self.env(), &self.path, number)?,
            "stop-in-sync" => self.fuse.1.store(true, SeqCst),
            "write-back" => raw::write_back(self.env())?,
            "checkpoint" => raw::checkpoint(self.env())?,
            "await-work" => worker::await_round(),
            #[cfg(unix)]
            "fork-and-linger" => {
                // The copy ends with the test, which holds the other end of the socket.
                let linger = |()| drop(io::copy(&mut socket(), &mut io::sink()));
                let (_, forked) = system::fork((), linger);
                std::thread::spawn(|| forked.join());
            }
            _ => panic!("unknown order `{order}`"),
        }
        Ok(0)
    }
}

#[test]
#[ignore = "not a test, but the program that the tests run as their child"]
fn obey() {
    let Some(path) = env::var_os(child::DATABASE) else { return };
    let (mut puppet, mut answers) = (Puppet { path: path.into(), ..Puppet::default() }, socket());
    for order in io::BufReader::new(socket()).lines().map_while(io::Result::ok) {
        let answer = puppet.carry_out(&order).map_or_else(|error| error.to_string(), |n| n.to_string());
        answers.write_all(format!("{answer}\n").as_bytes()).unwrap();
    }
}
