//! Opens a file whose WAL holds arbitrary records, as a reader, a rescue and a writer.
//!
//! Any call may fail, but none may panic, hang or allocate without bound. What opens must pass the checker, but for
//! its WAL, and a reader and a writer must find the same. Under `cfg(fuzzing)` a record's checksums are all 0.

#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use mdbx_store::codec::Bytes;
use mdbx_store::dump::DumpOptions;
use mdbx_store::raw::{self, WalPolicy};
use mdbx_store::{Multi, Options, Order, Result, TableDef, WriteTxn};
use mdbx_store_fuzz::{Patch, Scratch, apply};

const BLOCK: usize = 4096;
const RING: usize = 8 * BLOCK;

#[derive(Arbitrary, Debug)]
struct Input {
    small_budget: bool,
    /// Bodies for records that follow the real ones.
    bodies: Vec<Vec<u8>>,
    patches: Vec<Patch>,
}

fn options() -> Options {
    Options::new().single_file(true).reader_slots(4).sync_interval(None)
}

fn write(txn: &mut WriteTxn<'_>, keys: std::ops::Range<u8>) -> Result<()> {
    for n in keys {
        txn.table_mut(TableDef::<Bytes, Bytes>::main())?
            .put(&[n], &vec![n; if n % 16 == 3 { 4100 } else { 200 }])?;
        txn.table_mut(TableDef::<Bytes, Bytes>::new("i").key_order(Order::INTEGER).align(8))?
            .put(&[n; 4], &[n])?;
        let mut sets = txn.table_mut(TableDef::<Bytes, Bytes, Multi>::new("m").fixed_width())?;
        sets.put(&[n % 3], &[n; 120])?;
        sets.delete_value(&[n / 4 % 3], &[n / 4; 120])?;
    }
    Ok(())
}

/// A file with three records after its checkpoint, and no unsynced meta pages.
fn build() -> Result<Vec<u8>> {
    let (scratch, size) = (Scratch::create(), RING as u64);
    let policy = WalPolicy {
        after_commits: 0,
        first_size: size,
        allowance: size,
        in_background: false,
        ..WalPolicy::default()
    };
    let env = options().wal_policy(policy).open(scratch.path("db"))?;
    env.batch(|txn| write(txn, 0..60))?;
    for n in 60..70 {
        env.batch(|txn| write(txn, n..n + 1))?;
        if n == 66 {
            raw::checkpoint(&env)?;
        }
    }
    let mut file = std::fs::read(env.data_path())?;
    file.truncate(env.info()?.pages() as usize * BLOCK);
    file[2 * BLOCK..4 * BLOCK].fill(0);
    Ok(file)
}

static FILE: LazyLock<Vec<u8>> = LazyLock::new(|| build().unwrap());

fn word(at: usize) -> u64 {
    u64::from_le_bytes(*FILE[at..].first_chunk().unwrap())
}

/// Gives the commit and its dump, if the file opens.
fn read(options: Options, path: &std::path::Path) -> Option<(u64, Vec<u8>)> {
    let (txn, mut dump) = (options.open(path).ok()?.read().unwrap(), Vec::new());
    let report = txn.check().unwrap();
    assert!(report.problems().iter().all(|problem| problem.to_string().starts_with("log")), "{report:?}");
    let _ = txn.dump(&mut dump, DumpOptions::new().all_tables()).unwrap();
    // The size that it suggests to LMDB depends on the pages.
    let lines = dump.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"mapsize="));
    Some((txn.id(), lines.collect::<Vec<_>>().concat()))
}

fuzz_target!(|input: Input| {
    let (mut file, start) = (FILE.clone(), word(316) as usize * BLOCK);
    // The real records take four blocks.
    let (mut id, mut position) = (word(56) + 3, word(340) as usize + 4 * BLOCK);
    for body in input.bodies.iter().take(3) {
        id += 1;
        let header = [0, 0, id, body.len() as u64, 0].map(u64::to_le_bytes);
        let record = [header.as_flattened(), body].concat();
        file[start + position % RING..][..BLOCK].iter_mut().zip(record).for_each(|(old, new)| *old = new);
        position += BLOCK;
    }
    let ring = apply(&file[start..][..RING], BLOCK, &input.patches);
    file[start..][..RING].iter_mut().zip(ring).for_each(|(old, new)| *old = new);

    let scratch = Scratch::create();
    let path = scratch.file("db", &file);
    let options = options().write_budget(if input.small_budget { 1 } else { 1 << 20 });
    let seen = read(options.clone().read_only(true), &path);
    let rescued = read(options.clone().rescue(true), &path).expect("the checkpoint is whole");
    assert!(seen.as_ref().is_none_or(|seen| *seen == rescued));
    let written = read(options, &path);
    assert!(written.is_none() || written == seen);
    assert!(!input.patches.is_empty() || rescued.0 >= word(56) + 3);
});
