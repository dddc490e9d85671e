//! `Loader`: entries in any order give what puts would, and a failure changes nothing.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use mdbx_store::codec::{Bytes, Native, Str};
use mdbx_store::{
    CopyOptions, Disk, Env, ErrorKind, Field, Kind, Loader, Multi, Options, Order, Repeats, Result,
    SystemDisk, TableDef, Txn, WriteTxn,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::fixture::{BLOBS, Db, NUMBERS, SETS, TEXTS, assert_fails, numbers, panics};

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

const DESCENDING: Order = Order::custom("descending", &|a, b| b.cmp(a));
const CASELESS: Order = Order::custom("caseless", &|a, b| {
    a.iter().map(u8::to_ascii_lowercase).cmp(b.iter().map(u8::to_ascii_lowercase))
});
const ORDERS: [Order; 4] = [Order::BYTES, Order::REVERSED, DESCENDING, CASELESS];

/// A run then holds about a hundred small entries, and a merge takes four runs.
fn cramped() -> Options {
    Options::new().write_budget(0)
}

/// The numbers below `count`, out of order.
fn scattered(count: u64) -> impl Iterator<Item = u64> {
    (0..count).map(move |nth| nth * 7919 % count)
}

fn loader_of(txn: &Txn, keys: impl IntoIterator<Item = u64>) -> Result<Loader<u64, u64>> {
    let mut loader = txn.loader(NUMBERS)?;
    keys.into_iter().try_for_each(|key| loader.put(key, key)).map(|()| loader)
}

/// Strings that often repeat, share long starts and ends, and differ only in their length or in zeros.
fn string() -> impl Strategy<Value = Vec<u8>> {
    let padding = || select(&[0, 0, 5, 7, 14, 130][..]);
    (padding(), vec(select(&b"\0aAb\xff"[..]), 0..4), padding())
        .prop_map(|(before, middle, after)| [vec![b'a'; before], middle, vec![0; after]].concat())
}

fn content<M: Kind>(txn: &Txn, def: TableDef<Bytes, Bytes, M>) -> Result<Pairs> {
    txn.table(def)?.iter()?.map(|entry| entry.map(|(key, value)| (key.to_vec(), value.to_vec()))).collect()
}

/// Loads `new` into a table that has `old`. The model is a second table, which takes each entry by `put` or `insert`.
fn load_and_put<M: Kind>(
    budget: usize,
    [loaded, model]: [TableDef<Bytes, Bytes, M>; 2],
    (old, new): (&Pairs, &Pairs),
    repeats: Repeats,
) -> Result<[Pairs; 2]> {
    let db = Db::with(Options::new().write_budget(budget));
    let mut txn = db.write()?;
    for def in [loaded, model] {
        let mut table = txn.table_mut(def)?;
        old.iter().try_for_each(|(key, value)| table.put(key, value))?;
    }
    let (mut loader, before) = (txn.loader(loaded)?.repeats(repeats), content(&txn, loaded)?);
    let mut table = txn.table_mut(model)?;
    for (key, value) in new {
        loader.put(key, value)?;
        if repeats == Repeats::KeepLast { table.put(key, value)? } else { _ = table.insert(key, value)? }
    }
    let (added, mut expected) = (table.len() - before.len() as u64, content(&txn, model)?);
    if repeats == Repeats::Refuse && added < new.len() as u64 {
        assert_fails!(loader.finish(&mut txn), ErrorKind::Repeated);
        expected = before;
    } else {
        assert_eq!(loader.finish(&mut txn)?, added);
    }
    txn.commit()?;
    db.assert_sound();
    Ok([content(&*db.read()?, loaded)?, expected])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_load_gives_what_puts_give(
        old in prop_oneof![Just(Vec::new()), vec((string(), string()), 0..60)],
        mut new in prop_oneof![1 => vec((string(), string()), 0..8), 3 => vec((string(), string()), 0..500)],
        long_values in vec((any::<usize>(), select(&[2100, 32_767, 32_768, 70_000][..])), 0..4),
        budget in select(&[0, 40_000, 160_000, 1 << 20][..]),
        (keys, values) in (0..ORDERS.len(), proptest::option::of(0..ORDERS.len())),
        repeats in select(&[Repeats::KeepLast, Repeats::KeepFirst, Repeats::KeepLast, Repeats::Refuse][..]),
    ) {
        let names = ["loaded", "model"];
        if let Some(values) = values {
            let defs = names.map(|name| TableDef::<_, _, Multi>::new(name).key_order(ORDERS[keys]).value_order(ORDERS[values]));
            let [mut loaded, mut expected] = load_and_put(budget, defs, (&old, &new), repeats).unwrap();
            if keys == 3 {
                // A new key may keep any of its spellings, but only one.
                prop_assert!(loaded.is_sorted_by(|a, b| a.0 == b.0 || !a.0.eq_ignore_ascii_case(&b.0)));
                loaded.iter_mut().chain(&mut expected).for_each(|(key, _)| key.make_ascii_lowercase());
            }
            prop_assert!(loaded == expected);
        } else {
            for (place, len) in long_values {
                let place = place % new.len().max(1);
                new.get_mut(place).into_iter().for_each(|(_, value)| value.resize(len, place as u8));
            }
            let defs = names.map(|name| TableDef::<Bytes, Bytes>::new(name).key_order(ORDERS[keys]));
            let [loaded, expected] = load_and_put(budget, defs, (&old, &new), repeats).unwrap();
            prop_assert!(loaded == expected);
        }
    }
}

#[test]
fn keys_that_are_prefixes_of_each_other_are_sorted() -> Result<()> {
    let db = Db::new();
    let (mut txn, letters) = (db.write()?, "a".repeat(1900));
    let mut loader = txn.loader(TEXTS)?;
    scattered(1900).try_for_each(|len| loader.put(&letters[..len as usize], ""))?;
    loader.finish(&mut txn)?;
    assert!(txn.table(TEXTS)?.iter()?.map(|entry| entry.unwrap().0.len()).eq(0..1900));
    Ok(())
}

#[test]
fn an_empty_table_is_packed_and_no_file_is_left_or_seen() -> Result<()> {
    let db = Db::with(cramped());
    // The read transaction has ended by the time that the loader is fed.
    let mut loader = db.read()?.loader(NUMBERS)?;
    scattered(30_000).try_for_each(|key| loader.put(key, key))?;
    // On Windows the file has a name for as long as it is open.
    assert_eq!(db.dir.path().read_dir()?.count(), 2 + usize::from(cfg!(windows)));
    let mut txn = db.write()?;
    assert_eq!(loader.finish(&mut txn)?, 30_000);
    txn.commit()?;
    assert!(numbers(&*db.read()?)?.into_iter().eq(0..30_000));

    let copy = db.dir.path().join("copy");
    db.read()?.copy_to(&copy, CopyOptions::new().compact(true))?;
    let leaves = |env: &Env| env.read()?.table_info("numbers").map(|info| info.stats().leaf_pages());
    assert_eq!(leaves(&db)?, leaves(&Env::open(copy)?)?);
    Ok(())
}

#[test]
fn integers_and_widths_keep_their_rules() -> Result<()> {
    const INTEGERS: TableDef<Native<u32>, Native<u64>, Multi> =
        TableDef::new("integers").key_order(Order::INTEGER).value_order(Order::INTEGER);
    const FIXED: TableDef<Str, Str, Multi> = TableDef::new("fixed").fixed_width();
    let db = Db::with(cramped());
    let mut txn = db.write()?;
    let mut loader = txn.loader(INTEGERS)?;
    scattered(3000).try_for_each(|n| loader.put(n as u32 / 10, n))?;
    loader.finish(&mut txn)?;
    assert!(txn.table(INTEGERS)?.iter()?.map(Result::unwrap).eq((0..3000).map(|n| (n as u32 / 10, n))));

    // The order is stored, so it need not be named again.
    let mut loader = txn.loader(TableDef::<Bytes, Bytes, Multi>::new("integers"))?;
    assert_fails!(loader.put(b"123", b"1234"), ErrorKind::WrongWidth { field: Field::Key, .. });
    assert_fails!(loader.put(b"1234", b"123"), ErrorKind::WrongWidth { field: Field::Value, .. });
    assert_fails!(loader.put(&[0; 2000], b"1234"), ErrorKind::TooLarge { field: Field::Key, .. });
    loader.put(b"12345678", b"1234")?;
    assert_fails!(loader.put(b"1234", b"1234"), ErrorKind::WrongWidth { field: Field::Key, .. });
    assert_fails!(loader.finish(&mut txn), ErrorKind::WrongWidth { field: Field::Key, .. });

    let mut loader = txn.loader(FIXED)?;
    [("k", "a"), ("j", "bb"), ("k", "cc")].into_iter().try_for_each(|(key, value)| loader.put(key, value))?;
    let message = assert_fails!(loader.finish(&mut txn), ErrorKind::WrongWidth { field: Field::Value, .. });
    assert!(message.contains(r#"key "k" of table "fixed""#), "{message}");
    assert!(txn.try_table(FIXED)?.is_none());
    Ok(())
}

#[test]
fn the_table_must_be_what_the_loader_sorted_for() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    let mut loader = txn.loader(TEXTS)?;
    loader.put("a", "")?;
    txn.table_mut(TEXTS.key_order(DESCENDING))?;
    assert_fails!(loader.finish(&mut txn), ErrorKind::TableMismatch(_));
    assert_fails!(txn.loader(TEXTS), ErrorKind::OrderMissing { .. });
    assert_fails!(txn.loader(TableDef::<Str, Str, Multi>::new("texts")), ErrorKind::TableMismatch(_));

    // An empty main table takes any options, and an empty load creates its table.
    let main = TableDef::<u64, u64, Multi>::main();
    let mut loader = txn.loader(main)?;
    scattered(10).try_for_each(|value| loader.put(1, value))?;
    assert_eq!(loader.finish(&mut txn)?, 10);
    assert_eq!(txn.loader(SETS)?.finish(&mut txn)?, 0);
    assert!(txn.table(SETS)?.is_empty());
    txn.commit().map(|()| db.assert_sound())
}

/// Runs a load that fails, into an empty table and into one with uncommitted entries. Neither may change.
fn changes_nothing(db: &Db, mut fail: impl FnMut(&mut WriteTxn) -> Result<()>) -> Result<()> {
    for old in [0, 100] {
        let mut txn = db.write()?;
        let mut table = txn.table_mut(NUMBERS)?;
        table.clear()?;
        (0..old).try_for_each(|key| table.put(key, key))?;
        fail(&mut txn)?;
        txn.table_mut(NUMBERS)?.put(old, old)?;
        txn.commit()?;
        assert!(numbers(&*db.read()?)?.into_iter().eq(0..=old));
        db.assert_sound();
    }
    Ok(())
}

#[test]
fn a_refused_repeat_is_named_and_changes_nothing() -> Result<()> {
    changes_nothing(&Db::with(cramped()), |txn| {
        let loader = loader_of(txn, (100..5000).chain([4000]))?.repeats(Repeats::Refuse);
        let error = loader.finish(txn).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Repeated));
        assert_eq!(error.key(), Some(&4000u64.to_be_bytes()[..]));
        Ok(())
    })
}

#[test]
fn the_quota_refuses_the_whole_load() -> Result<()> {
    changes_nothing(&Db::new(), |txn| {
        txn.set_quota(Some(100_000))?;
        assert_fails!(loader_of(txn, scattered(10_000))?.finish(txn), ErrorKind::QuotaExceeded { .. });
        Ok(())
    })
}

#[test]
fn progress_rises_to_its_total_and_can_cancel() -> Result<()> {
    let db = Db::with(Options::new().write_budget(200_000));
    let load = |txn: &mut WriteTxn, most_reports: usize| {
        let (mut loader, mut reports) = (txn.loader(BLOBS)?, Vec::new());
        scattered(2000).try_for_each(|key| loader.put(key, &vec![1; if key < 9 { 50_000 } else { 1000 }]))?;
        loader.finish_with_progress(txn, |progress| {
            reports.push((progress.done(), progress.total()));
            if reports.len() < most_reports { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(reports)
    };
    let reports: Vec<_> = load(&mut db.write()?, usize::MAX)?;
    let (done, total) = reports[reports.len() - 1];
    assert!(reports.len() > 3 && reports.is_sorted_by(|a, b| a.0 < b.0) && done == total, "{reports:?}");
    for most_reports in 1..=reports.len() {
        let mut txn = db.write()?;
        assert_fails!(load(&mut txn, most_reports), ErrorKind::Cancelled);
        assert!(txn.try_table(BLOBS)?.is_none());
        txn.commit()?;
    }
    db.assert_sound();
    Ok(())
}

#[test]
fn a_panic_in_the_comparator_changes_nothing() -> Result<()> {
    thread_local!(static CALLS_LEFT: Cell<u64> = const { Cell::new(u64::MAX) });
    const TOUCHY: TableDef<u64, u64> = NUMBERS.key_order(Order::custom("touchy", &|a, b| {
        if CALLS_LEFT.replace(CALLS_LEFT.get().wrapping_sub(1)) == 0 {
            std::panic::resume_unwind(Box::new(()));
        }
        a.cmp(b)
    }));
    let db = Db::with(cramped());
    for (old, calls) in [0, 100].into_iter().flat_map(|old| [0, 300, 2500].map(|calls| (old, calls))) {
        let mut txn = db.write()?;
        let mut table = txn.table_mut(TOUCHY)?;
        table.clear().and_then(|()| (0..old).try_for_each(|key| table.put(key, key)))?;
        let mut loader = txn.loader(TOUCHY)?;
        scattered(1000).try_for_each(|key| loader.put(key, key))?;
        CALLS_LEFT.set(calls);
        assert!(panics(|| loader.finish(&mut txn)));
        assert!(numbers(&txn)?.into_iter().eq(0..old));

        // One that panics while it is fed loses no entry.
        let mut loader = txn.loader(TOUCHY)?;
        CALLS_LEFT.set(calls);
        let missed = Vec::from_iter(scattered(1000).filter(|&key| panics(|| loader.put(key, key))));
        assert_eq!(missed.len(), 1);
        loader.put(missed[0], 0).and_then(|()| loader.finish(&mut txn))?;
        assert!(numbers(&txn)?.into_iter().eq(0..1000));
        txn.commit()?;
    }
    db.assert_sound();
    Ok(())
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Full,
    FlippedBit(usize),
    Lost,
}

/// Spoils one write.
#[derive(Debug)]
struct FaultyDisk {
    fault: Fault,
    writes_before: AtomicI64,
}

impl FaultyDisk {
    fn open(fault: Fault) -> (Db, Arc<FaultyDisk>) {
        let disk = Arc::new(FaultyDisk { fault, writes_before: AtomicI64::new(-1) });
        (Db::with(cramped().sync_interval(None).commit_log(false).disk(disk.clone())), disk)
    }
}

impl Disk for FaultyDisk {
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut bytes = parts[0].to_vec();
        match self.fault {
            _ if self.writes_before.fetch_sub(1, Relaxed) != 0 => {}
            Fault::Full => return Err(io::ErrorKind::StorageFull.into()),
            Fault::FlippedBit(at) => bytes[at] ^= 1,
            Fault::Lost => return Ok(bytes.len()),
        }
        SystemDisk.write(file, offset, &[IoSlice::new(&bytes)])
    }
}

#[test]
fn a_full_disk_at_any_write_changes_nothing_or_is_overcome() -> Result<()> {
    let (db, disk) = FaultyDisk::open(Fault::Full);
    let load = |txn: &mut WriteTxn, writes: i64| {
        disk.writes_before.store(writes, Relaxed);
        loader_of(txn, scattered(1200))?.finish(txn)
    };
    load(&mut db.write()?, -1)?;
    let (mut failed, mut overcome) = (0, 0);
    for writes in 0..-1 - disk.writes_before.load(Relaxed) {
        changes_nothing(&db, |txn| {
            let (old, result) = (txn.table(NUMBERS)?.len(), load(txn, writes));
            if result.is_err() {
                failed += 1;
                assert_fails!(result, ErrorKind::Io(error) if error.kind() == io::ErrorKind::StorageFull);
                return Ok(());
            }
            // `finish` can do without its own writes to the spill file.
            overcome += 1;
            assert!(disk.writes_before.load(Relaxed) < 0 && numbers(txn)?.into_iter().eq(0..1200));
            let mut table = txn.table_mut(NUMBERS)?;
            table.clear().and_then(|()| (0..old).try_for_each(|key| table.put(key, key)))
        })?;
    }
    assert!(failed > 0 && overcome > 0, "{failed} and {overcome}");
    Ok(())
}

#[test]
fn a_loader_goes_on_after_a_spill_has_failed() -> Result<()> {
    let (db, disk) = FaultyDisk::open(Fault::Full);
    for writes in 0..12 {
        let mut txn = db.write()?;
        let mut loader = txn.loader(NUMBERS)?;
        disk.writes_before.store(writes, Relaxed);
        let missed = Vec::from_iter(scattered(2000).filter(|&key| loader.put(key, key).is_err()));
        assert_eq!(missed.len(), 1);
        loader.finish(&mut txn)?;
        assert!(numbers(&txn)?.into_iter().eq((0..2000).filter(|&key| key != missed[0])));
    }
    Ok(())
}

#[test]
fn a_loader_can_be_finished_right_after_a_spill_has_failed() -> Result<()> {
    let (db, disk) = FaultyDisk::open(Fault::Full);
    for writes in 0..20 {
        let mut txn = db.write()?;
        let mut loader = txn.loader(NUMBERS)?;
        disk.writes_before.store(writes, Relaxed);
        let entries = scattered(30_000).map(|key| key % 150).zip(0..);
        let model = BTreeMap::from_iter(entries.take_while(|&(key, value)| loader.put(key, value).is_ok()));
        loader.finish(&mut txn)?;
        assert!(txn.table(NUMBERS)?.iter()?.map(Result::unwrap).eq(model));
    }
    Ok(())
}

#[test]
fn long_values_that_fit_in_memory_need_no_file() -> Result<()> {
    let disk = Arc::new(FaultyDisk { fault: Fault::Full, writes_before: AtomicI64::new(-1) });
    let db = Db::with(Options::new().sync_interval(None).disk(disk.clone()));
    let mut loader = db.read()?.loader(BLOBS)?;
    disk.writes_before.store(0, Relaxed);
    [2 << 20, 32_768].into_iter().try_for_each(|len| loader.put(len, &vec![1; len as usize]))?;
    assert_eq!(disk.writes_before.swap(-1, Relaxed), 0);
    assert_eq!(loader.finish(&mut db.write()?)?, 2);
    Ok(())
}

#[test]
fn spilled_data_that_comes_back_damaged_is_an_error() -> Result<()> {
    for fault in [0, 3, 4, 8, 20].map(Fault::FlippedBit).into_iter().chain([Fault::Lost]) {
        let (db, disk) = FaultyDisk::open(fault);
        // The first write is the long value, and the others are runs.
        for writes in 0..4 {
            let mut txn = db.write()?;
            let mut loader = txn.loader(BLOBS)?;
            disk.writes_before.store(writes, Relaxed);
            scattered(500)
                .try_for_each(|key| loader.put(key, &vec![1; if key == 0 { 40_000 } else { 8 }]))?;
            let message = assert_fails!(loader.finish(&mut txn), ErrorKind::Io(_));
            assert!(message.contains("did not read back"), "{message}");
            assert!(txn.try_table(BLOBS)?.is_none());
        }
    }
    Ok(())
}
