//! Files whose tables have the names of codecs. Those in `codecs-1/` are never regenerated.

use std::fs;

use mdbx_store::codec::{Bytes, Json, Str};
use mdbx_store::{CopyOptions, Env, ErrorKind, Multi, Options, Result, TableDef, raw};

use crate::making::LiveWal;
use crate::{assert_sound, content, scratch_copy, stored};

const MAIN: TableDef<Str, i64> = TableDef::main();
const EVENTS: TableDef<(Str, Option<[u8; 2]>), Json<u32>, Multi> = TableDef::new("events");
const HALF: TableDef<u32, Bytes> = TableDef::new("half");
const ROUNDS: u32 = 4;

#[test]
fn names_are_read_and_survive_a_replay() -> Result<()> {
    for (name, replayed) in [("closed.mdb", None), ("replay.mdb", Some(u64::from(ROUNDS) - 1))] {
        let dir = scratch_copy(&format!("../codecs-1/{name}"));
        for read_only in [true, false] {
            let env = Options::new().read_only(read_only).open(&dir)?;
            assert_eq!(env.recovery().map(|recovery| recovery.replayed_commits()), replayed);
            let txn = env.read()?;
            let names = [txn.main_table_info()?, txn.table_info("events")?, txn.table_info("half")?]
                .map(|info| format!("{} {}", info.key_codec(), info.value_codec()));
            assert_eq!(names, ["str i64", "(str,option([u8;2])) json", "u32 "]);
            assert_eq!(txn.table(MAIN)?.get("round")?, Some(-3));
            assert_eq!([txn.table(EVENTS)?.len(), txn.table(HALF)?.len()], [u64::from(ROUNDS); 2]);
            let refused = txn.table(TableDef::<Str, u64>::main()).unwrap_err();
            assert!(matches!(refused.kind(), ErrorKind::TableMismatch(_)));
            assert_sound(&env)?;
        }
    }
    Ok(())
}

#[test]
fn an_older_file_gains_no_names_by_being_written() -> Result<()> {
    let dir = scratch_copy("unclean.mdb");
    let env = Env::open(&dir)?;
    env.batch(|txn| txn.table_mut(content::COUNTER)?.put((), 9))?;
    let name = content::COUNTER.name().unwrap();
    assert_eq!(env.read()?.table(TableDef::<(), i64>::from_bytes(name))?.get(())?, Some(i64::MIN + 9));
    env.close()?;
    assert_eq!(fs::read(dir.path().join("data.mdb"))?[20], 0);
    Ok(())
}

#[test]
#[ignore = "fails rather than replace a file"]
fn make_the_files() -> Result<()> {
    let size = 64 << 10;
    let live = LiveWal::create("../codecs-1", Options::new().wal_policy(LiveWal::policy(size)))?;
    live.env.batch(|txn| txn.table_mut(content::MAIN)?.clear())?;
    let mut file = Vec::new();
    for round in 0..ROUNDS {
        live.env.batch(|txn| {
            txn.table_mut(MAIN)?.put("round", -i64::from(round))?;
            txn.table_mut(EVENTS)?.put(("ada", Some(b"id")), &round)?;
            txn.table_mut(HALF)?.put(round, b"bytes")
        })?;
        if round == 0 {
            raw::checkpoint(&live.env)?;
            file = live.read()?;
        }
    }
    // Since the checkpoint, only the records reached the disk.
    let start = u64::from_le_bytes(*file[316..].first_chunk().unwrap()) as usize * 4096;
    let log = start..start + size as usize;
    file[log.clone()].copy_from_slice(&live.read()?[log]);
    live.keep("replay.mdb", &file)?;
    let dir = tempfile::tempdir()?;
    live.env.read()?.copy_to(&dir, CopyOptions::new().compact(true))?;
    Ok(fs::write(stored("../codecs-1/closed.mdb"), fs::read(dir.path().join("data.mdb"))?)?)
}
