//! Files that were left with a live WAL. Those in `log-1/` are never regenerated, nor does `write` change.

use std::fs;

use mdbx_store::codec::{Bytes, Str};
use mdbx_store::raw;
use mdbx_store::{Env, Multi, Options, Order, Result, TableDef, Txn, WriteTxn};

use crate::making::LiveWal;
use crate::{assert_sound, content, stored};

const TEXTS: TableDef<u32, Str> = TableDef::new("texts");
const BACKWARDS: TableDef<Bytes, Bytes> = TableDef::new("backwards").key_order(Order::REVERSED);
const SETS: TableDef<u8, u32, Multi> = TableDef::new("sets");
const ROUNDS: u32 = 30;

fn large(round: u32) -> Vec<u8> {
    vec![round as u8; if round.is_multiple_of(4) { 5000 } else { 50 }]
}

/// Makes each kind of change, with a record of two blocks now and then.
fn write(txn: &mut WriteTxn<'_>, round: u32) -> Result<()> {
    txn.table_mut(TEXTS)?.put(round, &format!("logged value {round}"))?;
    txn.table_mut(TEXTS)?.delete_range(..round.saturating_sub(3))?;
    txn.table_mut(BACKWARDS)?.put(&[round as u8 % 2, 1 - round as u8 % 2], &large(round))?;
    txn.table_mut(SETS)?.put(0, round)?;
    txn.table_mut(SETS)?.delete_value(0, round / 2).map(drop)
}

fn verify(txn: &Txn, last: u32) -> Result<()> {
    let texts = txn.table(TEXTS)?.iter()?.map(|entry| entry.map(|(key, text)| (key, text.to_owned())));
    let expected = (last - 3..=last).map(|round| (round, format!("logged value {round}")));
    assert_eq!(texts.collect::<Result<Vec<_>>>()?, Vec::from_iter(expected));
    let values =
        txn.table(BACKWARDS)?.iter()?.map(|entry| Ok(entry?.1.to_vec())).collect::<Result<Vec<_>>>()?;
    assert!(values == [large((last - 1) | 1), large(last & !1)]);
    let members = txn.table(SETS)?.values(0, ..)?.collect::<Result<Vec<_>>>()?;
    assert_eq!(members, Vec::from_iter(last / 2 + 1..=last));
    Ok(())
}

#[test]
fn a_live_log_is_replayed_by_readers_and_writers() -> Result<()> {
    let last = ROUNDS - 1;
    for (name, last, replayed) in
        [("killed.mdb", last, 0), ("replay.mdb", last, 6), ("torn.mdb", last - 1, 5)]
    {
        let (dir, file) = (tempfile::tempdir()?, fs::read(stored("../log-1").join(name))?);
        fs::write(dir.path().join("data.mdb"), &file)?;
        for read_only in [true, false] {
            assert!(fs::read(dir.path().join("data.mdb"))? == file, "reading changed the file");
            let env = Options::new().read_only(read_only).open(&dir)?;
            let recovery = env.recovery().unwrap();
            assert_eq!((recovery.commit_id(), recovery.replayed_commits()), (u64::from(last) + 2, replayed));
            verify(&*env.read()?, last)?;
            content::verify_basics(&env)?;
            assert_sound(&env)?;
        }
        let env = Env::open(&dir)?;
        assert_eq!((env.recovery(), env.info()?.log_pages()), (None, 0));
        env.batch(|txn| write(txn, last + 1))?;
        verify(&*env.read()?, last + 1)?;
    }
    Ok(())
}

#[test]
#[ignore = "fails rather than replace a file"]
fn make_the_files() -> Result<()> {
    let size = 64 << 10;
    let live = LiveWal::create("../log-1", Options::new().wal_policy(LiveWal::policy(size)))?;
    let env = &live.env;
    let mut at_checkpoint = Vec::new();
    for round in 0..ROUNDS {
        if round == ROUNDS - 6 {
            raw::checkpoint(env)?;
            at_checkpoint = live.read()?;
        }
        env.batch(|txn| write(txn, round))?;
    }
    let killed = live.read()?;
    live.keep("killed.mdb", &killed)?;
    // Since the checkpoint, only the records reached the disk. They go round the end of the ring.
    let start = u64::from_le_bytes(*killed[316..].first_chunk().unwrap()) as usize * 4096;
    let (log, mut file) = (start..start + size as usize, at_checkpoint);
    file[log.clone()].copy_from_slice(&killed[log]);
    live.keep("replay.mdb", &file)?;
    let last = file.windows(15).position(|bytes| bytes == b"logged value 29").unwrap();
    file[last..][..15].fill(0);
    live.keep("torn.mdb", &file)
}
