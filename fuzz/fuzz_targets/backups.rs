//! A chain of backups, with checksums bypassed. Any bytes give an error, or a database that opens.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use mdbx_store::backup::{self, BackupOptions, Choice};
use mdbx_store::codec::Bytes;
use mdbx_store::{Env, Options, TableDef};
use mdbx_store_fuzz::{Patch, Scratch, apply};

const ROWS: TableDef<u32, Bytes> = TableDef::new("rows");
/// Patches are denser at the ends of a "page". A backup has structure all over.
const STRIDE: usize = 512;

/// The database, and the name and bytes of each of its backups.
struct Start {
    data: Vec<u8>,
    pieces: Vec<(String, Vec<u8>)>,
}

fn start() -> Start {
    let scratch = Scratch::create();
    let env = Env::open(scratch.path("db")).unwrap();
    let pieces = [(0..8, 900), (3..4, 5000), (7..8, 1)].map(|(keys, len)| {
        env.batch(|txn| keys.into_iter().try_for_each(|key| txn.table_mut(ROWS)?.put(key, &vec![1; len])))
            .unwrap();
        let made = env.read().unwrap().backup_to(scratch.path("backups"), BackupOptions::new()).unwrap();
        let path = made.path().unwrap();
        (path.file_name().unwrap().to_string_lossy().into_owned(), fs::read(path).unwrap())
    });
    env.batch(|txn| txn.table_mut(ROWS)?.put(0, &[2])).unwrap();
    env.close().unwrap();
    Start { data: fs::read(scratch.path("db/data.mdb")).unwrap(), pieces: pieces.into() }
}

fuzz_target!(|input: (u8, u8, Vec<Patch>)| {
    static START: LazyLock<Start> = LazyLock::new(start);
    let ((patched, job, patches), scratch, mut stream) = (input, Scratch::create(), Vec::new());
    let (dir, new) = (scratch.path("backups"), scratch.path("new"));
    fs::create_dir(&dir).unwrap();
    for (index, (name, bytes)) in START.pieces.iter().enumerate() {
        let bytes = apply(bytes, STRIDE, if index == usize::from(patched) % 3 { &patches } else { &[] });
        fs::write(dir.join(name), &bytes).unwrap();
        stream.extend(bytes);
    }
    let options = Options::new().read_only(true).reader_slots(1);
    match job % 4 {
        0 => drop(backup::prune(&dir, Choice::Number(2), |_| {})),
        1 => {
            let env = options.open(scratch.file("db", &START.data)).unwrap();
            let _ = env.read().unwrap().backup_to(&dir, BackupOptions::new());
        }
        _ => {}
    }
    let (restored, verified) = if job % 4 == 2 {
        let restored = options.restore_from_reader(&stream[..], Choice::Newest, &new, |_| {});
        (restored, backup::verify_reader(&stream[..], |_| {}).is_ok())
    } else {
        let verified = backup::verify(&dir, |_| {}).is_ok_and(|all| all.last().is_some_and(Result::is_ok));
        (options.restore(&dir, Choice::Newest, &new, |_| {}), verified)
    };
    let Ok(restored) = restored else { return assert!(!new.exists()) };
    let txn = options.open(&new).unwrap().read().unwrap();
    assert!(verified && txn.id() == restored.commit_id());
    txn.check().unwrap();
});
