//! A compaction ends, and a scrub is complete, whatever other writers do between its steps.

use std::fs::{self, File};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use mdbx_store::codec::{Bytes, Str};
use mdbx_store::{Disk, Durability, Options, Order, Result, SystemDisk, TableDef, WriteTxn};

use crate::fixture::{BLOBS, Db};

fn secrets(bytes: &[u8]) -> usize {
    bytes.windows(6).filter(|window| window == b"SECRET").count()
}

/// Scrubs a table whose branches hold deleted keys. `meddle` runs after each step, and gets the step's number.
fn secrets_left(
    def: TableDef<Str, Bytes>,
    meddle: impl Fn(&mut WriteTxn<'_>, u32) -> Result<()>,
) -> Result<usize> {
    let db = Db::with(Options::new().sync_interval(None));
    let key =
        |number: u32| format!("{number:07}-{}", if number.is_multiple_of(41) { "SECRET" } else { "public" });
    db.batch(|txn| (0..20_000).try_for_each(|number| txn.table_mut(def)?.put(&key(number), &[1; 100][..])))?;
    db.batch(|txn| txn.table_mut(def)?.retain(|key, _| key.ends_with("public")))?;
    let (mut scrub, mut steps) = (db.compaction()?.scrub(true).step_size(64 << 10), 0);
    while scrub.step()? {
        steps += 1;
        assert!(steps < 5000, "it does not end");
        db.batch(|txn| meddle(txn, steps))?;
    }
    assert!(scrub.held_by().is_none());
    db.assert_sound();
    Ok(secrets(&fs::read(db.data_path())?))
}

#[test]
fn a_scrub_follows_a_table_that_is_renamed() -> Result<()> {
    let def = TableDef::new("users").whole_separators();
    let once = |txn: &mut WriteTxn<'_>, step| {
        if step == 2 { txn.rename_table("users", "customers") } else { Ok(()) }
    };
    assert_eq!(secrets_left(def, once)?, 0);
    let always = |txn: &mut WriteTxn<'_>, step: u32| {
        let names = ["customers", "users"];
        txn.rename_table(names[step as usize % 2], names[1 - step as usize % 2])
    };
    assert_eq!(secrets_left(def, always)?, 0);
    Ok(())
}

#[test]
fn a_scrub_misses_nothing_when_entries_shift_in_a_custom_order() -> Result<()> {
    let def = TableDef::new("users").key_order(Order::custom("forwards", &|a, b| a.cmp(b)));
    let pop = |txn: &mut WriteTxn<'_>, step| {
        (0..if step < 8 { 1500 } else { 3 }).try_for_each(|_| txn.table_mut(def)?.pop_first().map(drop))
    };
    assert_eq!(secrets_left(def, pop)?, 0);
    Ok(())
}

/// Checks, once it is armed, that the disk has no secret in what a cut gives back.
#[derive(Debug, Default)]
struct TailWatch {
    is_armed: AtomicBool,
    has_unsynced_zeros: AtomicBool,
    has_leaked: AtomicBool,
}

impl Disk for TailWatch {
    fn write(&self, file: &File, offset: u64, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
        let is_erasure = offset > 1 << 20 && parts.iter().all(|part| part.iter().all(|&byte| byte == 0));
        self.has_unsynced_zeros.fetch_or(is_erasure, Relaxed);
        SystemDisk.write(file, offset, parts)
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        self.has_unsynced_zeros.store(false, Relaxed);
        SystemDisk.sync(file)
    }

    fn set_len(&self, mut file: &File, len: u64) -> io::Result<()> {
        if self.is_armed.load(Relaxed) && len < file.metadata()?.len() {
            let mut tail = Vec::new();
            io::Seek::seek(&mut file, io::SeekFrom::Start(len))?;
            io::Read::read_to_end(&mut file, &mut tail)?;
            self.has_leaked.fetch_or(secrets(&tail) > 0 || self.has_unsynced_zeros.load(Relaxed), Relaxed);
        }
        SystemDisk.set_len(file, len)
    }
}

#[test]
#[cfg_attr(windows, ignore = "a file that is mapped cannot be cut")]
fn nobody_cuts_a_tail_before_the_scrub_has_erased_it() -> Result<()> {
    let disk = Arc::new(TailWatch::default());
    let options = Options::new().disk(disk.clone()).durability(Durability::Deferred).sync_interval(None);
    let db = Db::with(options.clone());
    let other = options.open(&db.dir)?;
    db.batch(|txn| (0..2000).try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &b"SECRET".repeat(300))))?;
    db.batch(|txn| txn.table_mut(BLOBS)?.delete_range(1..))?;
    db.batch(|txn| txn.table_mut(BLOBS)?.put(0, &[0][..]))?;
    assert!(secrets(&fs::read(db.data_path())?) > 500_000);
    disk.is_armed.store(true, Relaxed);
    let mut scrub = db.compaction()?.scrub(true).step_size(256 << 10);
    while scrub.step()? {
        [&db.env, &other]
            .into_iter()
            .try_for_each(|env| env.batch(|txn| txn.table_mut(BLOBS)?.put(0, &[1][..])))?;
    }
    assert!(!disk.has_leaked.load(Relaxed) && db.info()?.file_size() < 1 << 20);
    Ok(())
}

#[test]
fn it_ends_beside_an_ingest_that_is_faster_than_its_steps() -> Result<()> {
    const WINDOW: u64 = 10_000;
    const BATCH: u64 = 1000;
    for (kind, scrubs) in
        ["rolling", "growing", "new tables"].into_iter().flat_map(|kind| [(kind, false), (kind, true)])
    {
        let (db, mut rng, mut next) = (Db::with(Options::new().sync_interval(None)), Rng::with_seed(1), 0);
        let mut ingest = || {
            let mut keys = Vec::from_iter(next..next + BATCH);
            keys.chunks_mut(200).for_each(|chunk| rng.shuffle(chunk));
            next += BATCH;
            let name = if kind == "new tables" { format!("events {next:09}") } else { "events".into() };
            let mut txn = db.write()?;
            let mut table = txn.table_mut(TableDef::<u64, Bytes>::new(&name))?;
            keys.into_iter().try_for_each(|key| table.put(key, &[1; 50][..]))?;
            if kind == "rolling" {
                table.delete_range(..next.saturating_sub(WINDOW))?;
            }
            txn.commit()
        };
        db.batch(|txn| txn.table_mut(BLOBS)?.put(0, &vec![1; 4 << 20]))?;
        (0..WINDOW / BATCH).try_for_each(|_| ingest())?;
        db.batch(|txn| txn.remove_table("blobs"))?;
        let (mut compaction, mut steps) = (db.compaction()?.scrub(scrubs).step_size(64 << 10), 0);
        while compaction.step()? {
            steps += 1;
            assert!(steps < 1000, "it does not end beside {kind}");
            ingest()?;
        }
        db.assert_sound();
        assert!(kind != "rolling" || cfg!(windows) || db.info()?.file_size() < 2 << 20, "{:?}", db.info());
    }
    Ok(())
}

/// A filesystem that goes on counting the blocks that were cut off, as ZFS does for some seconds.
#[cfg(target_os = "linux")]
#[derive(Debug)]
struct LaggingCount(std::sync::atomic::AtomicU64);

#[cfg(target_os = "linux")]
impl Disk for LaggingCount {
    fn set_len(&self, file: &File, len: u64) -> io::Result<()> {
        use std::os::fd::AsRawFd;
        SystemDisk.set_len(file, len)?;
        let longest = self.0.fetch_max(len, Relaxed).max(len) as libc::off_t;
        // SAFETY: the call takes no pointers.
        assert_eq!(unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, 0, longest) }, 0);
        Ok(())
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_block_count_that_lags_is_no_reservation() -> Result<()> {
    let options = Options::new().disk(Arc::new(LaggingCount(0.into()))).sync_interval(None);
    let dir = tempfile::tempdir()?;
    options
        .open(&dir)?
        .batch(|txn| (0..16).try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &vec![1; 1 << 20])))?;
    for kept in [4, 1] {
        let env = options.open(&dir)?;
        env.batch(|txn| txn.table_mut(BLOBS)?.delete_range(kept..))?;
        env.compaction()?.run(|_| {})?;
        assert!(env.info()?.file_size() < (kept << 20) + (512 << 10), "{:?}", env.info());
    }
    Ok(())
}
