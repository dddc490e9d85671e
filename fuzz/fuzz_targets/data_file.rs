//! Opens, reads, checks, copies and writes a data file of arbitrary bytes.
//!
//! Any call may fail, but none may panic, hang or allocate without bound. A file that the checker passes must
//! also stay clean through a write and a copy. Under `cfg(fuzzing)` every link's checksum holds, and the
//! slots' checksums are renewed here, so that the bytes get as far as the decoders.

#![no_main]

use std::hint::black_box;
use std::io;
use std::sync::LazyLock;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use mdbx_store::codec::Bytes;
use mdbx_store::dump::DumpOptions;
use mdbx_store::{
    CopyOptions, Durability, Env, ErrorKind, Kind, Multi, Options, Order, ReadTxn, Result, Table, TableDef,
    TableMut, Verify,
};
use mdbx_store_fuzz::{Patch, Scratch, apply};

/// Also the size of a meta page.
const PAGE: usize = 4096;
/// Shared subtrees let a small file stand for more entries than anyone could read.
const MAX_ENTRIES: usize = 2000;

const MAIN: TableDef<Bytes, Bytes> = TableDef::main();
const DEEP: TableDef<Bytes, Bytes> = TableDef::new("deep").key_order(Order::REVERSED).align(8);
const MIXED: TableDef<Bytes, Bytes, Multi> = TableDef::new("mixed");
const FIXED: TableDef<Bytes, Bytes, Multi> = TableDef::new("fixed").fixed_width();

#[derive(Arbitrary, Debug)]
struct Input {
    start: u8,
    verify: bool,
    rescue: bool,
    small_budget: bool,
    edits: [Edit; 4],
    patches: Vec<Patch>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Edit {
    Put { key: u8, len: u8 },
    PutMany { key: u8, len: u8 },
    Delete { key: u8 },
    DeleteRange { from: u8, to: u8 },
    DeleteByCursor { key: u8, count: u8 },
    Clear,
}

fn key(number: u8, len: usize) -> Vec<u8> {
    let mut key = vec![b'k'; len];
    (key[0], key[len - 1]) = (number / 64, number);
    key
}

fn options() -> Options {
    Options::new().single_file(true).reader_slots(4).durability(Durability::Deferred).sync_interval(None)
}

/// Makes a small file that has every kind of page, and gives it as it is before and after closing, streamed, and with named snapshots.
fn build() -> Result<[Vec<u8>; 4]> {
    let scratch = Scratch::create();
    let env = options().open(scratch.path("db"))?;
    let mut txn = env.write()?;
    for n in 0..40 {
        txn.table_mut(MAIN)?.put(&key(n * 6, 8), &vec![n; if n % 16 == 3 { 5000 } else { 150 }])?;
    }
    for n in 0..9 {
        txn.table_mut(DEEP)?.put(&key(n * 25, 1900), &[n; 9])?;
    }
    for n in 0..240 {
        txn.table_mut(MIXED)?.put(&key(n / 100 * 70, 8), &key(n, 10 + usize::from(n % 50)))?;
        txn.table_mut(FIXED)?.put(&key(n / 200, 8), &key(n, 24))?;
    }
    txn.commit()?;
    // Commits under a reader push groups out of the meta page and into the freelist tree.
    let reader = env.read()?;
    for n in 0..30 {
        let mut txn = env.write()?;
        txn.table_mut(MAIN)?.put(&key(n * 8, 8), &[n])?;
        txn.commit()?;
    }
    drop(reader);
    let mut streamed = Vec::new();
    env.read()?.copy_to_writer(&mut streamed, CopyOptions::new().compact(true))?;
    let mut open = std::fs::read(env.data_path())?;
    open.truncate(env.info()?.pages() as usize * env.info()?.page_size());
    drop(env);
    let (closed, env) = (std::fs::read(scratch.path("db"))?, options().open(scratch.path("db"))?);
    for name in ["first", "deleted", "last"] {
        let mut txn = env.write()?;
        txn.create_snapshot(name)?;
        txn.table_mut(MAIN)?.put(&key(18, 8), name.as_bytes())?;
        txn.table_mut(MIXED)?.put(&key(0, 8), name.as_bytes())?;
        txn.commit()?;
    }
    env.batch(|txn| txn.delete_snapshot("deleted"))?;
    drop(env);
    Ok([open, closed, streamed, std::fs::read(scratch.path("db"))?])
}

fn reseal(slot: &mut [u8]) {
    let len = u32::from_le_bytes(slot[12..16].try_into().unwrap()) as usize;
    if let (true, Some(checked)) = (slot.starts_with(b"MDBXSTOR"), slot.get(16..len)) {
        let sum = crc32fast::hash(checked);
        slot[8..12].copy_from_slice(&sum.to_le_bytes());
    }
}

fn read_table<M: Kind>(table: Table<'_, Bytes, Bytes, M>) -> Result<()> {
    let keys = [key(0, 8), key(70, 8), key(100, 1900), key(255, 8)];
    for key in &keys {
        black_box((table.get(key).ok(), table.rank(key).ok(), table.count(&key[..]..).ok()));
        black_box(table.nth(u64::from(key[key.len() - 1])).ok());
    }
    black_box(table.get_many(keys.iter().map(Vec::as_slice)).ok());
    black_box(table.iter()?.rev().take(MAX_ENTRIES).map_while(Result::ok).count());
    for entry in table.iter()?.take(MAX_ENTRIES) {
        let (key, value) = entry?;
        black_box((key.last().copied(), value.last().copied()));
    }
    Ok(())
}

fn read_duplicates(table: Table<'_, Bytes, Bytes, Multi>) -> Result<()> {
    let mut cursor = table.cursor()?;
    for _ in 0..8 {
        let Some((key, _)) = cursor.next_key()? else { break };
        black_box((cursor.last_value()?, cursor.prev_value()?, table.count_values(key, ..)?));
        black_box(table.packed_values(key, ..)?.take(MAX_ENTRIES).map_while(Result::ok).count());
        black_box(table.cursor()?.seek_value(key, [1])?);
    }
    Ok(())
}

fn read(txn: &ReadTxn) {
    black_box((txn.table_names().ok(), txn.freelist().ok(), txn.used_bytes(None).ok()));
    for def in [MAIN, DEEP] {
        black_box(txn.table(def).and_then(read_table).ok());
    }
    for def in [MIXED, FIXED] {
        black_box((txn.table(def).and_then(read_table).ok(), txn.table(def).and_then(read_duplicates).ok()));
    }
}

/// The check of the last commit does not vouch for the structure of its snapshots, so nothing here is committed.
fn try_snapshots(env: &Env) -> Result<()> {
    for (snapshot, _) in env.read()?.snapshot_sizes()?.iter().take(4) {
        let txn = env.read_snapshot(snapshot.name())?;
        read(&txn);
        if txn.check()?.is_clean() {
            env.write()?.restore_snapshot(snapshot.name())?;
        }
    }
    Ok(())
}

fn edit<M: Kind>(mut table: TableMut<'_, Bytes, Bytes, M>, edit: Edit, key_len: usize) -> Result<()> {
    let at = |number| key(number, key_len);
    match edit {
        Edit::Put { key, len } => table.put(&at(key), &vec![key; usize::from(len) * 24]),
        Edit::PutMany { key: first, len } => (0..len % 64)
            .try_for_each(|n| table.put(&at(first.wrapping_add(n / 2)), &key(n, 24 + usize::from(len / 64)))),
        Edit::Delete { key } => table.delete(&at(key)).map(drop),
        Edit::DeleteRange { from, to } => table.delete_range(&at(from)[..]..&at(to)[..]).map(drop),
        Edit::DeleteByCursor { key, count } => {
            let mut cursor = table.cursor_mut()?;
            cursor.seek(&at(key))?;
            (0..count).try_for_each(|_| cursor.delete().and_then(|_| cursor.next().map(drop)))
        }
        Edit::Clear => table.clear(),
    }
}

fn write(env: &Env, [main, deep, mixed, fixed]: [Edit; 4]) -> Result<()> {
    let mut txn = env.write()?;
    let results = [
        txn.table_mut(MAIN).and_then(|table| edit(table, main, 8)),
        txn.table_mut(DEEP).and_then(|table| edit(table, deep, 1900)),
        txn.table_mut(MIXED).and_then(|table| edit(table, mixed, 8)),
        txn.table_mut(FIXED).and_then(|table| edit(table, fixed, 8)),
    ];
    results.into_iter().try_for_each(|result| if is_damage(&result) { result } else { Ok(()) })?;
    txn.commit()
}

fn is_damage(result: &Result<()>) -> bool {
    result.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Damaged { .. }))
}

fn run(input: &Input) -> Result<()> {
    static STARTS: LazyLock<[Vec<u8>; 4]> = LazyLock::new(|| build().unwrap());
    let mut bytes = apply(&STARTS[usize::from(input.start) % STARTS.len()], PAGE, &input.patches);
    bytes.chunks_exact_mut(PAGE).for_each(reseal);
    let scratch = Scratch::create();
    let env = options()
        .rescue(input.rescue)
        .verify(if input.verify { Verify::Once } else { Verify::Never })
        .write_budget(if input.small_budget { 0 } else { 1 << 20 })
        .open(scratch.file("db", &bytes))?;

    let txn = env.read()?;
    read(&txn);
    let is_clean = txn.check()?.is_clean();
    if input.rescue {
        black_box(txn.dump(io::sink(), DumpOptions::new().all_tables().rescue(true)).ok());
    }
    let plain = txn.copy_to_writer(io::sink(), CopyOptions::new());
    let packed = txn.copy_to(scratch.path("copy"), CopyOptions::new().single_file(true).compact(true));
    drop(txn);
    black_box(try_snapshots(&env).ok());
    let written = write(&env, input.edits).and_then(|()| write(&env, input.edits));
    let txn = env.read()?;
    read(&txn);
    if is_clean {
        plain.and(packed).unwrap();
        assert!(!is_damage(&written), "{written:?}");
        for txn in [txn, options().open(scratch.path("copy")).unwrap().read()?] {
            let report = txn.check().unwrap();
            assert!(report.is_clean(), "{txn:?}: {report:?}");
        }
    }
    Ok(())
}

fuzz_target!(|input: Input| {
    let result = run(&input);
    assert!(result.is_ok() || !input.patches.is_empty(), "{result:?}");
});
