//! What a puppet does until it is killed. It ends the process at the first error.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex};
use std::time::Duration;
use std::{panic, process, thread};

use fastrand::Rng;
use mdbx_store::backup::BackupOptions;
use mdbx_store::raw::{self, WalPolicy};
use mdbx_store::{Durability, Env, Options, ReadTxn, Result, Verify};

use crate::history::{self, STAMPS};

/// Too few for long, unless those of the dead are reclaimed.
const READER_SLOTS: usize = 24;

static ROUNDS: Mutex<u64> = Mutex::new(0);
static ROUND_ENDED: Condvar = Condvar::new();

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Writer,
    Reader,
    /// Compacts, backs up, and writes back.
    Keeper,
}

/// A file of the steps that a writer was told are made or that a reader saw, with their stamps.
pub struct Witnessed(File);

impl Witnessed {
    fn open(database: &Path) -> Result<Witnessed> {
        Ok(Witnessed(File::options().append(true).create(true).open(database.join("witnessed"))?))
    }

    fn add(&self, id: u64, stamp: u64) -> Result<()> {
        Ok((&self.0).write_all([id, stamp].map(u64::to_le_bytes).as_flattened())?)
    }

    /// Panics unless the snapshot has them all.
    pub fn assert_in(steps: &[(u64, u64)], txn: &ReadTxn) {
        for &(step, stamp) in steps {
            assert_eq!(txn.table(STAMPS).unwrap().get(step).unwrap(), Some(stamp), "step {step}");
        }
    }

    pub fn all(database: &Path) -> Vec<(u64, u64)> {
        let bytes = fs::read(database.join("witnessed")).unwrap();
        let pairs = bytes.as_chunks::<8>().0.as_chunks().0.iter();
        pairs.map(|&[id, stamp]| (u64::from_le_bytes(id), u64::from_le_bytes(stamp))).collect()
    }
}

pub fn start(path: PathBuf, seed: u64, role: Role) {
    // At once, so that a kill cannot hide the failure.
    panic::set_hook(Box::new(move |failure| {
        eprintln!("worker with seed {seed}: {failure}");
        process::exit(1);
    }));
    thread::spawn(move || {
        let mut rng = Rng::with_seed(seed);
        loop {
            visit(&path, &mut rng, role).unwrap();
        }
    });
}

/// Has this many threads make synced commits through an environment of the puppet's.
pub fn commit_from_threads(env: &Env, path: &Path, threads: u64) -> Result<()> {
    for _ in 0..threads {
        let (env, witnessed) = (env.clone(), Witnessed::open(path)?);
        thread::spawn(move || {
            loop {
                commit(&env, Durability::Synced, &witnessed).unwrap();
                end_round();
            }
        });
    }
    Ok(())
}

fn end_round() {
    *ROUNDS.lock().unwrap() += 1;
    ROUND_ENDED.notify_all();
}

/// Waits until the worker has got further than it is now.
pub fn await_round() {
    let rounds = ROUNDS.lock().unwrap();
    let before = *rounds;
    drop(ROUND_ENDED.wait_while(rounds, |rounds| *rounds == before));
}

/// Opens the database, works for a while, and closes it.
fn visit(path: &Path, rng: &mut Rng, role: Role) -> Result<()> {
    let cache_size = if rng.u8(..4) > 0 { rng.u64(2..24) << 12 } else { 8 << 20 };
    let env = Options::new()
        .read_only(role == Role::Reader && path.join("data.mdb").exists() && rng.bool())
        .reader_slots(READER_SLOTS)
        .wal_policy(WalPolicy { cache_size, ..history::eager_wal() })
        .commit_log(rng.u8(..8) > 0)
        .sync_interval(rng.bool().then_some(Duration::from_millis(1)))
        .write_budget(if rng.bool() { 8 << 10 } else { 8 << 20 })
        .verify(if rng.bool() { Verify::Always } else { Verify::Once })
        .open(path)?;
    let witnessed = &Witnessed::open(path)?;
    let work = |mut rng: Rng| {
        let mut held = VecDeque::new();
        for _ in 0..rng.u32(1..60) {
            match role {
                Role::Writer => write(&env, &mut rng, witnessed),
                Role::Reader => read(&env, &mut rng, witnessed, &mut held),
                Role::Keeper => keep(&env, &mut rng, path),
            }
            .unwrap();
            end_round();
        }
    };
    let threads = if role == Role::Writer { rng.u8(1..5) } else { 1 };
    thread::scope(|scope| {
        for rng in (0..threads).map(|_| rng.fork()) {
            scope.spawn(|| work(rng));
        }
    });
    env.close()
}

fn commit(env: &Env, durability: Durability, witnessed: &Witnessed) -> Result<()> {
    let mut txn = env.write()?;
    txn.set_durability(durability);
    let (stamp, step) = (history::write(&mut txn)?, history::steps(&txn)?);
    txn.commit()?;
    witnessed.add(step, stamp)
}

fn write(env: &Env, rng: &mut Rng, witnessed: &Witnessed) -> Result<()> {
    if rng.u8(..10) > 0 {
        return commit(
            env,
            if rng.u8(..3) > 0 { Durability::Synced } else { Durability::Deferred },
            witnessed,
        );
    }
    let mut txn = env.write()?;
    // What a transaction has seen is as good as committed once it has ended.
    let seen = txn.try_table(STAMPS)?.map(|stamps| stamps.last()).transpose()?.flatten();
    history::write(&mut txn)?;
    txn.abort();
    seen.map_or(Ok(()), |(step, stamp)| witnessed.add(step, stamp))?;
    env.sync()
}

fn keep(env: &Env, rng: &mut Rng, path: &Path) -> Result<()> {
    thread::sleep(Duration::from_micros(rng.u64(..3000)));
    match rng.u8(..16) {
        0 => env.compaction()?.scrub(rng.bool()).wait_for_readers(Duration::ZERO).run(|_| ()),
        1..4 => env.read()?.backup_to(path.join("backups"), BackupOptions::new()).map(drop),
        4..7 => raw::checkpoint(env),
        _ => raw::write_back(env),
    }
}

fn read(env: &Env, rng: &mut Rng, witnessed: &Witnessed, held: &mut VecDeque<ReadTxn>) -> Result<()> {
    let txn = env.read()?;
    assert!(held.iter().all(|older| older.id() <= txn.id()));
    if let Some(stamps) = txn.try_table(STAMPS)? {
        witnessed.add(stamps.len(), stamps.get(stamps.len())?.unwrap())?;
    }
    held.push_back(txn);
    thread::sleep(Duration::from_micros(rng.u64(..1000)));
    if held.len() > 2 {
        let txn = held.remove(rng.usize(..held.len())).unwrap();
        history::verify_steps(&txn)?;
        if rng.u8(..8) == 0 {
            let report = txn.check()?;
            assert!(report.is_clean(), "{report:?}");
        }
    }
    Ok(())
}
