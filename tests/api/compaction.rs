//! Compaction in place.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use mdbx_store::codec::Bytes;
use mdbx_store::raw::WalPolicy;
use mdbx_store::{
    Compaction, CopyOptions, Durability, Env, ErrorKind, Multi, Options, Order, Result, TableDef, Txn,
    WriteTxn,
};

use crate::fixture::{BLOBS, Db, NUMBERS, SETS, assert_fails};

const BACKWARDS: Order = Order::custom("backwards", &|a, b| b.cmp(a));

const UNIQUE: [TableDef<Bytes, Bytes>; 4] = [
    TableDef::main(),
    TableDef::new("custom").key_order(BACKWARDS),
    TableDef::new("reversed").key_order(Order::REVERSED),
    TableDef::new("aligned").align(16),
];
const MULTI: [TableDef<Bytes, Bytes, Multi>; 2] =
    [TableDef::new("runs"), TableDef::new("custom runs").key_order(BACKWARDS).value_order(BACKWARDS)];

fn is_long() -> bool {
    std::env::var_os("MDBX_STORE_LONG").is_some_and(|value| value == "1")
}

#[derive(Clone, Default)]
struct Model {
    unique: [BTreeMap<Vec<u8>, Vec<u8>>; 4],
    multi: [BTreeSet<(Vec<u8>, Vec<u8>)>; 2],
}

fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

impl Model {
    /// Long keys with a common start give deep trees of few entries.
    fn add(&mut self, txn: &mut WriteTxn<'_>, rng: &mut Rng, stem: usize) -> Result<()> {
        let (table, mut key) = (rng.usize(..6), vec![b'k'; rng.usize(stem / 2..=stem)]);
        if let Some(table) = table.checked_sub(UNIQUE.len()) {
            key = vec![rng.u8(..12); stem + 1];
            let len = rng.usize(..200);
            let value = noise(rng, len);
            txn.table_mut(MULTI[table])?.put(&key, &value)?;
            self.multi[table].insert((key, value));
            return Ok(());
        }
        key.extend(noise(rng, 2));
        let len = if rng.u32(..12) == 0 { rng.usize(2000..30_000) } else { rng.usize(..400) };
        let value = noise(rng, len);
        txn.table_mut(UNIQUE[table])?.put(&key, &value)?;
        self.unique[table].insert(key, value);
        Ok(())
    }

    fn thin_out(&mut self, txn: &mut WriteTxn<'_>, rng: &mut Rng, share: f64) -> Result<()> {
        for (def, entries) in UNIQUE.into_iter().zip(&mut self.unique) {
            let mut table = txn.table_mut(def)?;
            for (key, _) in entries.extract_if(.., |_, _| rng.f64() < share) {
                assert!(table.delete(&key)?);
            }
        }
        for (def, entries) in MULTI.into_iter().zip(&mut self.multi) {
            let mut table = txn.table_mut(def)?;
            for (key, value) in entries.extract_if(.., |_| rng.f64() < share) {
                assert!(table.delete_value(&key, &value)?);
            }
        }
        Ok(())
    }

    /// It searches for each entry, since the checker cannot judge the separators of a custom order.
    fn assert_is(&self, txn: &Txn) -> Result<()> {
        for (def, entries) in UNIQUE.into_iter().zip(&self.unique) {
            let table = txn.table(def)?;
            assert_eq!(table.len(), entries.len() as u64);
            entries.iter().for_each(|(key, value)| assert!(table.get(key).unwrap() == Some(value)));
        }
        for (def, entries) in MULTI.into_iter().zip(&self.multi) {
            let table = txn.table(def)?;
            assert_eq!(table.len(), entries.len() as u64);
            entries.iter().for_each(|(key, value)| assert!(table.contains_value(key, value).unwrap()));
        }
        Ok(())
    }
}

fn finish(compaction: &mut Compaction) {
    assert!((0..100_000).any(|_| !compaction.step().unwrap()), "it does not end");
    assert_eq!(compaction.progress().done(), compaction.progress().total());
}

fn compact(env: &Env) {
    let mut compaction = env.compaction().unwrap();
    finish(&mut compaction);
    assert!(compaction.held_by().is_none());
}

/// The file is about as short as a compacting copy. The few pages more leave room for the next commits.
#[track_caller]
fn assert_compact(db: &Db) {
    db.assert_sound();
    let (mut copy, info) = (Vec::new(), db.info().unwrap());
    db.read().unwrap().copy_to_writer(&mut copy, CopyOptions::new().compact(true)).unwrap();
    let allowed = copy.len() as u64 * 115 / 100 + (24 + info.log_pages()) * info.page_size() as u64;
    assert!(crate::platform::length(db) <= allowed, "a copy has {} bytes: {info:?}", copy.len());
}

#[test]
fn steps_beside_readers_and_writers_keep_the_content() -> Result<()> {
    for seed in 0..if is_long() { 300 } else { 4 } {
        let rng = &mut Rng::with_seed(seed);
        let (stem, page_size) = ([2, 900, 300][seed as usize % 3], if seed % 4 == 3 { 16384 } else { 4096 });
        let options = Options::new().page_size(page_size).sync_interval(None);
        let options = options.wal_policy(WalPolicy { after_commits: 0, ..WalPolicy::default() });
        let db = Db::with(options.clone().write_budget(if seed % 2 == 0 { 1 << 28 } else { 64 << 10 }));
        let (other, mut model) = (options.open(&db.dir)?, Model::default());
        db.batch(|txn| (0..1200).try_for_each(|_| model.add(txn, rng, stem)))?;
        db.batch(|txn| model.thin_out(txn, rng, [0.5, 0.2, 0.9][seed as usize / 2 % 3]))?;

        let mut readers = Vec::new();
        let start = |rng: &mut Rng| {
            let patience = if rng.bool() { Duration::MAX } else { Duration::ZERO };
            let compaction = [&db.env, &other][rng.usize(..2)].compaction().unwrap();
            compaction.step_size(rng.usize(..200_000)).scrub(rng.bool()).wait_for_readers(patience)
        };
        let mut compaction = start(rng);
        for _ in 0..if is_long() { 400 } else { 100 } {
            match rng.u32(..40) {
                0 | 1 if readers.len() < 3 => readers.push((db.read()?, model.clone())),
                0..4 => readers.pop().map_or(Ok(()), |(txn, model)| model.assert_is(&txn))?,
                4..12 => {
                    let mut txn = [&db.env, &other][rng.usize(..2)].write()?;
                    txn.set_durability(if rng.u32(..4) == 0 {
                        Durability::Synced
                    } else {
                        Durability::Deferred
                    });
                    (0..rng.u32(..20)).try_for_each(|_| model.add(&mut txn, rng, stem))?;
                    model.thin_out(&mut txn, rng, 0.01)?;
                    txn.commit()?;
                }
                12 => db.assert_sound(),
                _ if compaction.step()? => {}
                _ => compaction = start(rng),
            }
        }
        readers.into_iter().try_for_each(|(txn, model)| model.assert_is(&txn))?;
        drop(compaction);
        compact(&db);
        model.assert_is(&*db.read()?)?;
        // Where few entries fit a branch, the last leaf of each stays part empty.
        if stem < 900 { assert_compact(&db) } else { db.assert_sound() }
    }
    Ok(())
}

/// Half of the duplicates of each key are deleted, which leaves every leaf half empty and few pages free.
fn sparse_sets() -> Result<Db> {
    let db = Db::with(Options::new().sync_interval(None));
    db.batch(|txn| {
        let mut sets = txn.table_mut(SETS)?;
        (0..160_000).try_for_each(|number| sets.append(number / 200, number % 200))
    })?;
    db.batch(|txn| (0..800).try_for_each(|key| txn.table_mut(SETS)?.delete_values(key, 50..150).map(drop)))?;
    Ok(db)
}

#[test]
fn it_repacks_in_bounded_commits_while_a_writer_goes_on() -> Result<()> {
    let db = sparse_sets()?;
    let (mut compaction, mut done) = (db.compaction()?.step_size(128 << 10), 0);
    loop {
        let id = db.info()?.commit_id();
        if !compaction.step()? {
            break;
        }
        assert!(db.info()?.commit_id() <= id + 1);
        let freelist = db.read()?.freelist()?;
        let replaced = freelist.groups().iter().filter(|group| group.retired_at() > id);
        assert!(replaced.map(|group| group.pages()).sum::<u64>() < 3 * 32);
        assert!(std::mem::replace(&mut done, compaction.progress().done()) <= done);
        (0..3).try_for_each(|count| db.batch(|txn| txn.table_mut(NUMBERS)?.put(id * 3 + count, 0)))?;
    }
    assert_compact(&db);
    assert_eq!(db.read()?.table(SETS)?.len(), 80_000);

    // There is little for a second run to do, and nothing for a third.
    compact(&db);
    let id = db.info()?.commit_id();
    compact(&db);
    assert_eq!(db.info()?.commit_id(), id);
    Ok(())
}

#[test]
fn a_reader_is_named_and_waited_for_and_does_not_make_the_file_double() -> Result<()> {
    let db = sparse_sets()?;
    compact(&db);
    db.batch(|txn| (0..800).try_for_each(|key| txn.table_mut(SETS)?.delete_values(key, ..50).map(drop)))?;
    let (reader, before) = (db.read()?, db.info()?.pages());
    let mut impatient = db.compaction()?.step_size(16 << 10).wait_for_readers(Duration::ZERO);
    finish(&mut impatient);
    assert_eq!(
        impatient.held_by().map(|held| (held.commit_id(), held.pid())),
        Some((reader.id(), std::process::id()))
    );

    let mut patient = db.compaction()?.step_size(16 << 10).wait_for_readers(Duration::MAX);
    assert!((0..300).all(|_| patient.step().unwrap()));
    assert_eq!(patient.held_by().map(|held| held.commit_id()), Some(reader.id()));
    assert!(db.info()?.pages() < before + 40 && reader.check()?.is_clean());
    drop(reader);
    finish(&mut patient);
    assert!(patient.held_by().is_none());
    assert_compact(&db);
    Ok(())
}

#[test]
fn values_that_fit_no_hole_are_moved_down_too() -> Result<()> {
    // Holes that are each a page too short, and one hole that is shorter than the one value after it.
    for (count, deleted, kept) in [(60, 4, 5), (1, 200, 300)] {
        let db = Db::with(Options::new().sync_interval(None));
        let value = |key: u64| vec![key as u8; if key.is_multiple_of(2) { deleted } else { kept } << 12];
        (0..2 * count).try_for_each(|key| db.batch(|txn| txn.table_mut(BLOBS)?.put(key, &value(key))))?;
        db.batch(|txn| txn.table_mut(BLOBS)?.retain(|key, _| key % 2 == 1))?;
        compact(&db);
        assert_compact(&db);
        let txn = db.read()?;
        assert!(
            (0..count).all(
                |half| txn.table(BLOBS).unwrap().get(2 * half + 1).unwrap() == Some(&value(2 * half + 1))
            )
        );
    }
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_long_tail_is_cut_a_slice_at_a_time() -> Result<()> {
    let db = Db::with(Options::new().durability(Durability::Deferred).sync_interval(None));
    db.batch(|txn| txn.table_mut(BLOBS)?.put(0, &vec![0; 66 << 20]))?;
    db.batch(|txn| txn.table_mut(BLOBS)?.put(1, &[1][..]))?;
    let reader = db.read()?;
    db.batch(|txn| txn.table_mut(BLOBS)?.delete(0))?;
    drop(reader);
    let (mut compaction, mut size) = (db.compaction()?, db.info()?.file_size());
    assert!(size > 66 << 20);
    compaction.run(|_| {
        let before = std::mem::replace(&mut size, db.info().unwrap().file_size());
        assert!(size + (32 << 20) >= before);
    })?;
    assert_compact(&db);
    Ok(())
}

#[test]
fn many_tables_and_their_catalog_are_moved() -> Result<()> {
    let db = Db::new();
    let names = Vec::from_iter((0..400).map(|number| format!("table {number}")).chain([String::new()]));
    db.batch(|txn| {
        names.iter().try_for_each(|name| txn.table_mut(TableDef::<u8, u8>::new(name))?.put(1, 2))
    })?;
    db.batch(|txn| names[..350].iter().try_for_each(|name| txn.remove_table(name).map(drop)))?;
    compact(&db);
    assert_compact(&db);
    assert_eq!(db.read()?.table_names()?.len(), 51);
    Ok(())
}

#[test]
fn a_scrub_leaves_no_deleted_key_or_value_in_the_log_the_branches_or_the_free_pages() -> Result<()> {
    const PEOPLE: TableDef<Bytes, Bytes> = TableDef::new("people").whole_separators();
    let dir = tempfile::tempdir()?;
    let env = Options::new().wal_policy(WalPolicy { after_commits: 0, ..WalPolicy::default() }).open(&dir)?;
    let key =
        |number: u32| format!("{number:04} {}", if number.is_multiple_of(50) { "SECRET" } else { "public" });
    // Each secret key is the first of a full leaf, which stays too full to be repacked.
    env.batch(|txn| {
        (0..1000).try_for_each(|number| txn.table_mut(PEOPLE)?.put(key(number).as_bytes(), &[0; 62][..]))
    })?;
    for len in [1, 2, 3, 500, 3000] {
        env.batch(|txn| txn.table_mut(PEOPLE)?.put(&b"z"[..], &b"SECRET".repeat(len)))?;
    }
    assert!(env.info()?.log_pages() > 0);
    env.batch(|txn| txn.table_mut(PEOPLE)?.retain(|key, _| key.ends_with(b"public")))?;
    let secrets =
        || std::fs::read(env.data_path()).unwrap().windows(6).filter(|bytes| bytes == b"SECRET").count();

    let reader = env.read()?;
    let mut held = env.compaction()?.scrub(true).wait_for_readers(Duration::ZERO);
    finish(&mut held);
    assert!(reader.check()?.is_clean() && held.held_by().is_some() && secrets() >= 19);
    drop(reader);
    finish(&mut env.compaction()?.scrub(true));
    assert_eq!(secrets(), 0);
    assert!(env.read()?.check()?.is_clean() && env.read()?.table(PEOPLE)?.len() == 980);
    Ok(())
}

#[test]
fn a_scrub_misses_no_branch_while_a_queue_moves_on() -> Result<()> {
    const QUEUE: TableDef<Bytes, Bytes> = TableDef::new("queue").whole_separators();
    let db = Db::with(Options::new().durability(Durability::Deferred).sync_interval(None));
    let push = |txn: &mut WriteTxn<'_>, number: u32, word: &str| {
        txn.table_mut(QUEUE)?.put(format!("{number:05} {word}").as_bytes(), &[0; 61][..])
    };
    // As above, each secret key is the first of a full leaf.
    db.batch(|txn| {
        (0..15_000).try_for_each(|at| push(txn, at, if at % 50 == 0 { "SECRET" } else { "public" }))
    })?;
    db.batch(|txn| txn.table_mut(QUEUE)?.retain(|key, _| key.ends_with(b"public")))?;
    let (mut scrub, mut next) = (db.compaction()?.scrub(true).step_size(64 << 10), 15_000..);
    for _ in 0..8 {
        scrub.step()?;
        db.batch(|txn| {
            next.by_ref().take(200).try_for_each(|at| {
                txn.table_mut(QUEUE)?.pop_first()?;
                push(txn, at, "public")
            })
        })?;
    }
    finish(&mut scrub);
    assert_eq!(std::fs::read(db.data_path())?.windows(6).filter(|bytes| bytes == b"SECRET").count(), 0);
    Ok(())
}

#[test]
fn damage_stops_it_and_is_not_given_a_fresh_checksum() -> Result<()> {
    for len in [100, 2000] {
        let db = Db::new();
        db.batch(|txn| txn.table_mut(BLOBS)?.put(0, &vec![0; 1 << 20]))?;
        db.batch(|txn| txn.table_mut(BLOBS)?.put(1, &b"needle".repeat(len)))?;
        db.batch(|txn| txn.table_mut(BLOBS)?.delete(0))?;
        let db = db.damaged_at(b"needleneedle")?;
        let message = assert_fails!(db.compaction()?.run(|_| {}), ErrorKind::Damaged { .. });
        assert!(message.contains("\"blobs\"") && !db.read()?.check()?.is_clean(), "{message}");
        assert_fails!(Options::new().read_only(true).open(&db.dir)?.compaction(), ErrorKind::ReadOnly);
    }
    Ok(())
}

#[test]
fn a_compacting_copy_of_duplicates_reports_its_progress() -> Result<()> {
    const POINTS: TableDef<u64, u64, Multi> = TableDef::new("points");
    let db = Db::new();
    db.batch(|txn| {
        let mut table = txn.table_mut(POINTS)?;
        (0..450_000).try_for_each(|point| table.append(point / 1000, point))
    })?;
    let mut reports = Vec::new();
    let options = CopyOptions::new().compact(true).progress(|progress| reports.push(progress.done()));
    db.read()?.copy_to_writer(std::io::sink(), options)?;
    assert!(reports.len() > 2 && reports.is_sorted(), "{reports:?}");
    Ok(())
}
