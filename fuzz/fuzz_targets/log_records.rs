//! Opens a file whose WAL holds arbitrary records, as a reader, a rescue and a writer.
//!
//! Any call may fail, but none may panic, hang or allocate without bound. What opens must pass the checker, but for
//! its WAL, and a reader and a writer must find the same. A replay cannot compare what is inserted by rank, so a forged
//! insert may also leave a table out of order. Under `cfg(fuzzing)` a record's checksums are all 0.

#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use mdbx_store::codec::Bytes;
use mdbx_store::dump::DumpOptions;
use mdbx_store::raw::{self, WalPolicy};
use mdbx_store::{Durability, ErrorKind, Multi, Options, Order, Result, TableDef, WriteTxn};
use mdbx_store_fuzz::{Patch, Scratch, apply};

const BLOCK: usize = 4096;
const RING: usize = 32 * BLOCK;
const HEADER: usize = 40;
const RECEIPT: usize = 4 * BLOCK - 16;
const REAL_RECORDS: u64 = 3;
/// What the checker says of entries that a forged insert has misplaced.
const DISORDERS: [&str; 3] = ["out of order", "the separator above", "not of one width"];

const DESCENDING: Order = Order::custom("descending", &|a, b| b.cmp(a));
const CUSTOM_KEYS: TableDef<Bytes, Bytes> = TableDef::new("k").key_order(DESCENDING);
const CUSTOM_SETS: TableDef<Bytes, Bytes, Multi> = TableDef::new("s").value_order(DESCENDING);
/// The first is the main table.
const TABLES: [&str; 5] = ["", "i", "m", "k", "s"];

#[derive(Arbitrary, Debug)]
struct Input {
    small_budget: bool,
    /// They follow the real ones.
    records: Vec<Record>,
    /// How many commits after the checkpoint the receipt is for.
    receipt: Option<u8>,
    patches: Vec<Patch>,
}

#[derive(Arbitrary, Debug)]
struct Record {
    starts_block: bool,
    unsynced: u32,
    body: Body,
}

#[derive(Arbitrary, Debug)]
enum Body {
    Bytes(Vec<u8>),
    /// Well formed, and with the count of entries that a replay expects.
    Changes {
        table: u8,
        changes: Vec<Change>,
    },
}

#[derive(Arbitrary, Debug)]
enum Change {
    Put { is_new: bool, key: Item, value: Item },
    Insert { rank: u8, key: Item, value: Item },
    Remove { rank: u8, count: u8 },
}

/// A byte that is repeated, as in the real entries.
#[derive(Arbitrary, Debug)]
struct Item(u8, u8);

impl Item {
    fn bytes(&self) -> Vec<u8> {
        const LENGTHS: [usize; 10] = [0, 1, 4, 8, 120, 200, 300, 900, 1900, 4100];
        vec![self.0; LENGTHS[usize::from(self.1) % LENGTHS.len()]]
    }
}

fn put_varints(out: &mut Vec<u8>, numbers: &[usize]) {
    for mut number in numbers.iter().copied() {
        while number >= 0x80 {
            out.push(number as u8 | 0x80);
            number >>= 7;
        }
        out.push(number as u8);
    }
}

impl Change {
    /// Returns the entries that the table has afterwards.
    fn encode(&self, entries: usize, out: &mut Vec<u8>) -> usize {
        // Few ranks lie beyond the end, where all would be refused alike.
        let near = |rank: u8| usize::from(rank) % (entries + 2);
        let (key, value, added) = match self {
            Change::Put { is_new, key, value } => (key.bytes(), value.bytes(), usize::from(*is_new)),
            Change::Insert { rank, key, value } => {
                put_varints(out, &[1, near(*rank)]);
                (key.bytes(), value.bytes(), 1)
            }
            Change::Remove { rank, count } => {
                let count = near(*count).min((entries + 1) - near(*rank));
                put_varints(out, &[count * 2 + 1, near(*rank)]);
                return entries.saturating_sub(count);
            }
        };
        put_varints(out, &[key.len() * 2, value.len()]);
        out.extend([key, value].concat());
        entries + added
    }
}

impl Body {
    fn encode(&self, entries: &mut [usize; TABLES.len()]) -> Vec<u8> {
        let (table, changes) = match self {
            Body::Bytes(bytes) => return bytes.clone(),
            Body::Changes { table, changes } => (usize::from(*table) % TABLES.len(), changes),
        };
        let (name, mut encoded, mut body) = (TABLES[table], Vec::new(), Vec::new());
        entries[table] =
            changes.iter().fold(entries[table], |count, change| change.encode(count, &mut encoded));
        put_varints(&mut body, &[if name.is_empty() { 0 } else { name.len() + 1 }]);
        body.extend(name.bytes());
        put_varints(&mut body, &[entries[table], encoded.len()]);
        [body, encoded].concat()
    }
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
        txn.table_mut(CUSTOM_KEYS)?.put(&[n.wrapping_mul(37); 300], &[n])?;
        txn.table_mut(CUSTOM_SETS)?.put(&[n % 3], &[n.wrapping_mul(37); 300])?;
    }
    Ok(())
}

/// A file with packed records after its checkpoint and no unsynced meta pages, and the entries of its tables.
fn build() -> Result<(Vec<u8>, [usize; TABLES.len()])> {
    let (scratch, size) = (Scratch::create(), RING as u64);
    let policy = WalPolicy {
        after_commits: 0,
        first_size: size,
        allowance: size,
        in_background: false,
        ..WalPolicy::default()
    };
    let env = options().durability(Durability::Deferred).wal_policy(policy).open(scratch.path("db"))?;
    env.batch(|txn| write(txn, 0..40))?;
    for n in 40..70 {
        env.batch(|txn| write(txn, n..n + 1))?;
        // Each seal takes a block, so that the records after the checkpoint lie near the end of the ring.
        if n < 66 {
            env.sync()?;
        }
        if n == 66 {
            raw::checkpoint(&env)?;
        }
    }
    let mut file = std::fs::read(env.data_path())?;
    file.truncate(env.info()?.pages() as usize * BLOCK);
    file[2 * BLOCK..4 * BLOCK].fill(0);
    assert_eq!(env.info()?.log_pages() as usize * BLOCK, RING);
    let txn = env.read()?;
    let info = |name: &str| if name.is_empty() { txn.main_table_info() } else { txn.table_info(name) };
    Ok((file, TABLES.map(|name| info(name).unwrap().stats().entries() as usize)))
}

static BUILT: LazyLock<(Vec<u8>, [usize; TABLES.len()])> = LazyLock::new(|| build().unwrap());

fn word(at: usize) -> u64 {
    u64::from_le_bytes(*BUILT.0[at..].first_chunk().unwrap())
}

/// What a connection finds.
#[derive(PartialEq)]
enum Found {
    Nothing,
    /// A commit and its dump.
    Commit(u64, Vec<u8>),
    /// Later changes to such a table depend on how its entries lie in pages.
    OutOfOrder,
}

/// Scans a table in a custom order, and searches it for each entry.
fn search(txn: &mdbx_store::Txn) -> Result<()> {
    let (keys, sets) = (txn.table(CUSTOM_KEYS)?, txn.table(CUSTOM_SETS)?);
    for entry in keys.iter()? {
        keys.get(entry?.0)?;
    }
    for entry in sets.iter()? {
        let (key, value) = entry?;
        sets.values(key, value..)?.next().transpose()?;
    }
    Ok(())
}

fn read(options: Options, path: &std::path::Path) -> Found {
    let env = match options.open(path) {
        Ok(env) => env,
        Err(error) if matches!(error.kind(), ErrorKind::Damaged { .. }) => return Found::Nothing,
        Err(error) => panic!("{error}"),
    };
    let (txn, mut dump) = (env.read().unwrap(), Vec::new());
    let (report, dumped) = (txn.check().unwrap(), txn.dump(&mut dump, DumpOptions::new().all_tables()));
    let _ = search(&txn);
    // A writer meets the entries with their comparators again.
    let _ = env.write().and_then(|mut txn| write(&mut txn, 70..73));
    let problems = report.problems().iter().map(ToString::to_string);
    let problems = Vec::from_iter(problems.filter(|problem| !problem.starts_with("log")));
    if !problems.is_empty() {
        assert!(
            problems.iter().all(|problem| DISORDERS.iter().any(|kind| problem.contains(kind))),
            "{problems:?}"
        );
        return Found::OutOfOrder;
    }
    let _ = dumped.unwrap();
    // The size that it suggests to LMDB depends on the pages.
    let lines = dump.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"mapsize="));
    Found::Commit(txn.id(), lines.collect::<Vec<_>>().concat())
}

/// Adds records after the real ones, as long as the ring has room.
fn append(ring: &mut [u8], records: &[Record]) {
    let (tail, mut entries) = (word(340) as usize, BUILT.1);
    // The checkpoint sealed nothing, so the real ones follow it and one another directly.
    let mut position = (0..REAL_RECORDS).fold(tail, |start, _| {
        let len = u32::from_le_bytes(*ring[(start + 24) % RING..].first_chunk().unwrap());
        (start + HEADER + len as usize).next_multiple_of(8)
    });
    for (id, record) in (word(56) + REAL_RECORDS + 1..).zip(records) {
        let body = record.body.encode(&mut entries);
        let header = [0, 0, id, u64::from(record.unsynced) << 32 | body.len() as u64, 0];
        let start = position.next_multiple_of(if record.starts_block { BLOCK } else { 8 });
        position = start + HEADER + body.len();
        if position > tail + RING {
            return;
        }
        let bytes = header.into_iter().flat_map(u64::to_le_bytes).chain(body);
        (start..).zip(bytes).for_each(|(at, byte)| ring[at % RING] = byte);
    }
}

fuzz_target!(|input: Input| {
    let (mut file, start) = (BUILT.0.clone(), word(316) as usize * BLOCK);
    append(&mut file[start..][..RING], &input.records);
    let ring = apply(&file[start..][..RING], BLOCK, &input.patches);
    file[start..][..RING].iter_mut().zip(ring).for_each(|(old, new)| *old = new);
    if let Some(commits) = input.receipt {
        file[RECEIPT..][..8].copy_from_slice(&(word(56) + u64::from(commits)).to_le_bytes());
    }

    let scratch = Scratch::create();
    let path = scratch.file("db", &file);
    let options = options().write_budget(if input.small_budget { 1 } else { 1 << 20 });
    let seen = read(options.clone().read_only(true), &path);
    let rescued = read(options.clone().rescue(true), &path);
    let written = read(options, &path);
    match rescued {
        Found::Nothing => panic!("the checkpoint is whole"),
        Found::Commit(id, _) => assert!(!input.patches.is_empty() || id >= word(56) + REAL_RECORDS),
        Found::OutOfOrder => return,
    }
    assert!(seen == Found::Nothing || seen == rescued);
    assert!(written == Found::Nothing || written == seen);
});
