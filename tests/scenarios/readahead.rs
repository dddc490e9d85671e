//! With a cold cache, random access reads only what a lookup needs, and scans still read ahead.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use mdbx_store::codec::Bytes;
use mdbx_store::{Access, CopyOptions, Env, Options, ReadTxn, Result, TableDef};

use crate::skipping::skip;

const DATA: TableDef<u64, Bytes> = TableDef::new("data");
const RECORDS: u64 = 32_000;
const GETS: u64 = 50;

#[derive(Debug)]
struct Reads {
    bytes: u64,
    /// The pages that had not been asked for when they were needed.
    stalls: u64,
}

fn reads_of_this_thread() -> Reads {
    // SAFETY: `rusage` is plain integers, and the call fills one.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage
    };
    Reads { bytes: usage.ru_inblock as u64 * 512, stalls: usage.ru_majflt as u64 }
}

fn cold(dir: &Path, access: Access, work: impl FnOnce(&ReadTxn) -> Result<()>) -> Result<Reads> {
    let file = File::open(dir.join("data.mdb"))?;
    let txn = Options::new().read_only(true).access(access).open(dir)?.read()?;
    // SAFETY: the call takes no pointers.
    unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, 0, libc::POSIX_FADV_DONTNEED) };
    let before = reads_of_this_thread();
    work(&txn)?;
    let after = reads_of_this_thread();
    Ok(Reads { bytes: after.bytes - before.bytes, stalls: after.stalls - before.stalls })
}

#[test]
fn random_access_reads_little_for_gets_and_ahead_for_scans_and_copies() -> Result<()> {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let env = Env::open(dir.path())?;
    let mut txn = env.write()?;
    (0..RECORDS).try_for_each(|key| txn.table_mut(DATA)?.put(key, &[1; 1000]))?;
    txn.commit()?;
    let pages = env.info()?.pages();
    drop(env);

    let gets = |txn: &ReadTxn| {
        (0..GETS)
            .try_for_each(|n| txn.table(DATA)?.get(n * (RECORDS / GETS)).map(|got| assert!(got.is_some())))
    };
    let with_readahead = cold(dir.path(), Access::Sequential, gets)?;
    if with_readahead.bytes < GETS * (64 << 10) {
        skip(&format!("this filesystem does not read ahead, or does not say so: {with_readahead:?}"));
        return Ok(());
    }
    let without = cold(dir.path(), Access::Random, gets)?;
    assert!(without.bytes < with_readahead.bytes / 4, "{without:?} against {with_readahead:?}");

    type Job = fn(&ReadTxn) -> Result<()>;
    let jobs: [(&str, Job); 5] = [
        ("scan", |txn| txn.table(DATA)?.iter()?.try_for_each(|entry| entry.map(drop))),
        ("reverse scan", |txn| txn.table(DATA)?.iter()?.rev().try_for_each(|entry| entry.map(drop))),
        ("copy", |txn| txn.copy_to_writer(io::sink(), CopyOptions::new())),
        ("compact copy", |txn| txn.copy_to_writer(io::sink(), CopyOptions::new().compact(true))),
        ("check", |txn| txn.check().map(drop)),
    ];
    for (name, job) in jobs {
        let reads = cold(dir.path(), Access::Random, job)?;
        assert!(
            reads.bytes > pages * 2048 && reads.stalls < pages / 10,
            "{name} of {pages} pages: {reads:?}"
        );
    }
    Ok(())
}

#[test]
fn a_lookup_of_many_keys_asks_for_their_leaves_and_large_values_together() -> Result<()> {
    // In one leaf, and in many.
    for (records, len) in [(64, 3000), (6400, 1000)] {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        Env::open(dir.path())?
            .batch(|txn| (0..records).try_for_each(|key| txn.table_mut(DATA)?.put(key, &vec![1; len])))?;
        let keys = || (0..32).map(|nth| nth * (records / 32));
        let each = cold(dir.path(), Access::Random, |txn| {
            keys().try_for_each(|key| txn.table(DATA)?.get(key).map(drop))
        })?;
        if each.stalls < 16 {
            skip(&format!("this filesystem keeps its pages, or does not say so: {each:?}"));
            return Ok(());
        }
        let many = cold(dir.path(), Access::Random, |txn| txn.table(DATA)?.get_many(keys()).map(drop))?;
        assert!(many.stalls + 16 <= each.stalls, "{many:?} against {each:?}");
    }
    Ok(())
}
