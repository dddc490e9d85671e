//! What a puppet does until it is killed. It ends the process at the first error.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex};
use std::time::Duration;
use std::{panic, process, thread};

use fastrand::Rng;
use mdbx_store::{Durability, Env, Options, ReadTxn, Result, Verify};

use crate::history::{self, STAMPS};

/// Too few for long, unless those of the dead are reclaimed.
const READER_SLOTS: usize = 16;

static ROUNDS: Mutex<u64> = Mutex::new(0);
static ROUND_ENDED: Condvar = Condvar::new();

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Writer,
    Reader,
}

/// A file of the commits that a writer was told are made or that a reader saw, with their stamps.
pub struct Witnessed(File);

impl Witnessed {
    fn open(database: &Path) -> Result<Witnessed> {
        Ok(Witnessed(File::options().append(true).create(true).open(database.join("witnessed"))?))
    }

    fn add(&mut self, id: u64, stamp: u64) -> Result<()> {
        Ok(self.0.write_all([id, stamp].map(u64::to_le_bytes).as_flattened())?)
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

/// Waits until the worker has got further than it is now.
pub fn await_round() {
    let rounds = ROUNDS.lock().unwrap();
    let before = *rounds;
    drop(ROUND_ENDED.wait_while(rounds, |rounds| *rounds == before));
}

/// Opens the database, works for a while, and closes it.
fn visit(path: &Path, rng: &mut Rng, role: Role) -> Result<()> {
    let env = Options::new()
        .read_only(role == Role::Reader && path.join("data.mdb").exists() && rng.bool())
        .reader_slots(READER_SLOTS)
        .wal_policy(history::eager_wal())
        .commit_log(rng.u8(..8) > 0)
        .sync_interval(rng.bool().then_some(Duration::from_millis(1)))
        .write_budget(if rng.bool() { 8 << 10 } else { 8 << 20 })
        .verify(if rng.bool() { Verify::Always } else { Verify::Once })
        .open(path)?;
    let (mut witnessed, mut held) = (Witnessed::open(path)?, VecDeque::new());
    for _ in 0..rng.u32(1..60) {
        match role {
            Role::Writer => write(&env, rng, &mut witnessed)?,
            Role::Reader => read(&env, rng, &mut witnessed, &mut held)?,
        }
        *ROUNDS.lock().unwrap() += 1;
        ROUND_ENDED.notify_all();
    }
    env.close()
}

fn write(env: &Env, rng: &mut Rng, witnessed: &mut Witnessed) -> Result<()> {
    let mut txn = env.write()?;
    txn.set_durability(if rng.bool() { Durability::Synced } else { Durability::Deferred });
    let (id, stamp) = (txn.id(), history::write(&mut txn)?);
    if rng.u8(..10) == 0 {
        txn.abort();
        return env.sync();
    }
    txn.commit()?;
    witnessed.add(id, stamp)
}

fn read(env: &Env, rng: &mut Rng, witnessed: &mut Witnessed, held: &mut VecDeque<ReadTxn>) -> Result<()> {
    let txn = env.read()?;
    assert!(held.iter().all(|older| older.id() <= txn.id()));
    if let Some(stamps) = txn.try_table(STAMPS)? {
        witnessed.add(txn.id(), stamps.get(txn.id())?.unwrap())?;
    }
    held.push_back(txn);
    thread::sleep(Duration::from_micros(rng.u64(..1000)));
    if held.len() > 2 {
        let txn = held.remove(rng.usize(..held.len())).unwrap();
        history::verify(&txn)?;
        if rng.u8(..8) == 0 {
            let report = txn.check()?;
            assert!(report.is_clean(), "{report:?}");
        }
    }
    Ok(())
}
