//! Named snapshots: naming, reading, returning to and deleting them.

use std::collections::BTreeMap;

use mdbx_store::backup::{BackupOptions, Choice};
use mdbx_store::codec::Bytes;
use mdbx_store::{
    CopyOptions, Durability, Env, ErrorKind, Multi, Options, Order, ReadTxn, Result, TableDef, Txn, WriteTxn,
};

const ROWS: TableDef<u32, Bytes> = TableDef::new("rows");

type Content = BTreeMap<Option<Vec<u8>>, Vec<(Vec<u8>, Vec<u8>)>>;

fn content(txn: &Txn) -> Content {
    let names = txn.table_names().unwrap().into_iter().map(|name| Some(name.as_bytes().to_vec()));
    let entries = |name: &Option<Vec<u8>>| {
        let own =
            |entry: Result<(&[u8], &[u8])>| entry.map(|(key, value)| (key.to_vec(), value.to_vec())).unwrap();
        match name.as_deref().map(|name| str::from_utf8(name).unwrap()) {
            Some(name) if txn.table_info(name).unwrap().is_multi() => txn
                .table(TableDef::<Bytes, Bytes, Multi>::new(name))
                .unwrap()
                .iter()
                .unwrap()
                .map(own)
                .collect(),
            name => txn
                .table(name.map_or(TableDef::<Bytes, Bytes>::main(), TableDef::new))
                .unwrap()
                .iter()
                .unwrap()
                .map(own)
                .collect(),
        }
    };
    names.chain([None]).map(|name| (name.clone(), entries(&name))).collect()
}

fn assert_clean(txn: &ReadTxn) {
    let report = txn.check().unwrap();
    assert!(report.is_clean(), "{:?}", report.problems());
}

fn deferred(dir: &tempfile::TempDir) -> Env {
    Options::new().durability(Durability::Deferred).open(dir).unwrap()
}

/// Every seventh value is an overflow value.
fn fill(txn: &mut WriteTxn, keys: impl IntoIterator<Item = u32>, byte: u8) -> Result<()> {
    let mut rows = txn.table_mut(ROWS)?;
    keys.into_iter().try_for_each(|key| rows.put(key, &vec![byte; if key % 7 == 0 { 9000 } else { 100 }]))
}

fn names(txn: &Txn) -> Vec<String> {
    txn.snapshots().unwrap().iter().map(|snapshot| snapshot.name().to_owned()).collect()
}

#[test]
fn a_snapshot_shows_the_commit_before_its_own_after_any_writes_and_a_restart() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = deferred(&dir);
    env.batch(|txn| fill(txn, 0..500, 1))?;
    let before = content(&*env.read()?);
    let info = env.batch(|txn| fill(txn, 0..9, 2).and_then(|()| txn.create_snapshot("a")))?;
    (0..300).try_for_each(|round| env.batch(|txn| fill(txn, [round, 499 - round], 3)))?;
    drop(env);
    let env = deferred(&dir);
    (4..8).try_for_each(|byte| env.batch(|txn| fill(txn, 0..500, byte)).and_then(|()| env.sync()))?;
    let old = Options::new().read_only(true).open(&dir)?.read_snapshot("a")?;
    assert!((old.id(), info.commit_id()) == (1, 1) && content(&old) == before);
    assert_eq!((env.read()?.snapshots()?, old.snapshots()?), (vec![info], vec![]));
    [old, env.read()?].iter().for_each(assert_clean);
    Ok(())
}

#[test]
fn a_rollback_undoes_every_kind_of_change_and_needs_no_comparator() -> Result<()> {
    const DOWN: Order = Order::custom("down", &|a, b| b.cmp(a));
    let tags = TableDef::<u32, u32, Multi>::new("tags").key_order(DOWN).value_order(DOWN);
    let (dir, main) = (tempfile::tempdir()?, TableDef::<Bytes, Bytes>::main());
    let env = deferred(&dir);
    env.batch(|txn| {
        fill(txn, 0..3000, 1)?;
        (0..5000).try_for_each(|n| txn.table_mut(tags)?.put(n % 50, n))?;
        (0..300).try_for_each(|n| txn.table_mut(TableDef::<u32, u32>::new(&format!("t{n}")))?.put(n, n))
    })?;
    let first = content(&*env.read()?);
    env.batch(|txn| {
        txn.create_snapshot("first")?;
        txn.table_mut(ROWS)?.delete_range(100..900)?;
        txn.rename_table("rows", "moved")?;
        fill(txn, 5..10, 2)?;
        txn.table_mut(tags)?.put(7, 7777)?;
        (0..200).try_for_each(|n| txn.remove_table(format!("t{n}")).map(drop))?;
        txn.table_mut(main)?.put(b"key", b"value")
    })?;
    let (reader, second) = (env.read()?, content(&*env.read()?));
    env.batch(|txn| txn.create_snapshot("second"))?;
    for (name, expected) in [("first", &first), ("second", &second), ("first", &first), ("first", &first)] {
        env.batch(|txn| fill(txn, 2000..2020, 9).and_then(|()| txn.restore_snapshot(name)))?;
        assert!(content(&*env.read()?) == *expected, "{name}");
        assert_clean(&env.read()?);
    }
    assert!(content(&reader) == second && content(&*env.read_snapshot("second")?) == second);
    assert_eq!(env.read()?.table(tags)?.get(7)?, Some(4957));
    Ok(())
}

#[test]
fn a_rollback_writes_only_what_differs() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = deferred(&dir);
    env.batch(|txn| fill(txn, 0..20_000, 1))?;
    env.batch(|txn| txn.create_snapshot("a").and_then(|_| fill(txn, [1, 9001], 2)))?;
    let before = env.counters()?.pages_written();
    env.batch(|txn| txn.restore_snapshot("a"))?;
    assert!((5..12).contains(&(env.counters()?.pages_written() - before)));
    assert_eq!(env.read()?.table_changes_since(&env.read_snapshot("a")?)?.len(), 0);
    Ok(())
}

#[test]
fn changes_to_snapshots_follow_their_transactions() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = deferred(&dir);
    env.batch(|txn| fill(txn, 0..50, 1))?;
    env.batch(|txn| txn.create_snapshot("a").and_then(|_| fill(txn, 0..60, 2)))?;
    let mut txn = env.write()?;
    let mut nested = txn.nested()?;
    nested.restore_snapshot("a")?;
    assert!(nested.delete_snapshot("a")? && !nested.delete_snapshot("a")?);
    nested.create_snapshot("b")?;
    assert_eq!((names(&nested), nested.table(ROWS)?.len()), (vec!["b".into()], 50));
    nested.abort();
    assert_eq!((names(&txn), txn.table(ROWS)?.len()), (vec!["a".into()], 60));
    txn.delete_snapshot("a")?;
    txn.create_snapshot("a")?;
    txn.create_snapshot("gone")?;
    txn.delete_snapshot("gone")?;
    assert_eq!(env.read_snapshot("a")?.id(), 1);
    txn.commit()?;
    assert_eq!((names(&*env.read()?), env.read_snapshot("a")?.id()), (vec!["a".into()], 2));
    assert_clean(&env.read()?);
    Ok(())
}

#[test]
fn bad_names_and_too_many_snapshots_are_refused() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = deferred(&dir);
    let mut txn = env.write()?;
    txn.create_snapshot("a\n")?;
    let message = |error: mdbx_store::Error| error.kind().to_string();
    assert_eq!(message(txn.create_snapshot("a\n").unwrap_err()), r#"the snapshot "a\n" exists already"#);
    assert_eq!(message(txn.restore_snapshot("b").unwrap_err()), r#"there is no snapshot "b""#);
    assert!(matches!(txn.create_snapshot("").unwrap_err().kind(), ErrorKind::InvalidArgument(_)));
    assert!(matches!(txn.create_snapshot(&"n".repeat(256)).unwrap_err().kind(), ErrorKind::TooLarge { .. }));
    (1..4096).try_for_each(|n| txn.create_snapshot(&format!("{n:255}")).map(drop))?;
    assert_eq!(
        message(txn.create_snapshot("z").unwrap_err()),
        "the number of snapshots is 4097, over the limit of 4096"
    );
    txn.commit()?;
    assert!(matches!(env.read_snapshot("b").unwrap_err().kind(), ErrorKind::SnapshotNotFound { .. }));
    assert!(env.readers()?.is_empty());
    env.read()?.copy_to(dir.path().join("copy"), CopyOptions::new())?;
    [env.read()?, Env::open(dir.path().join("copy"))?.read()?].iter().for_each(assert_clean);
    Ok(())
}

#[test]
fn a_rollback_past_the_quota_changes_nothing() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = deferred(&dir);
    env.batch(|txn| fill(txn, 0..2000, 1))?;
    env.batch(|txn| txn.create_snapshot("a").and_then(|_| txn.table_mut(ROWS)?.delete_range(10..)))?;
    let mut txn = env.write()?;
    txn.set_quota(Some(1 << 20))?;
    assert!(matches!(txn.restore_snapshot("a").unwrap_err().kind(), ErrorKind::QuotaExceeded { .. }));
    txn.commit()?;
    assert_eq!(env.read()?.table(ROWS)?.len(), 10);
    assert_clean(&env.read()?);
    Ok(())
}

#[test]
fn a_reader_outlasts_the_deletion_of_its_snapshot() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = Env::open(&dir)?;
    env.batch(|txn| fill(txn, 0..300, 1))?;
    let before = content(&*env.read()?);
    env.batch(|txn| txn.create_snapshot("a").and_then(|_| fill(txn, 0..300, 2)))?;
    let old = env.read_snapshot("a")?;
    env.batch(|txn| txn.delete_snapshot("a"))?;
    (3..9).try_for_each(|byte| Env::open(&dir)?.batch(|txn| fill(txn, 0..300, byte)))?;
    assert_clean(&old);
    assert!(content(&old) == before);
    Ok(())
}

#[test]
fn copies_and_backups_hold_one_commit_and_no_snapshot() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (env, at) = (deferred(&dir), |name: &str| dir.path().join(name));
    // The snapshot has a free tail, which the file then loses.
    env.batch(|txn| fill(txn, 0..40, 1))?;
    env.batch(|txn| txn.table_mut(ROWS)?.put(99, &vec![1; 4 << 20]))?;
    env.batch(|txn| txn.table_mut(ROWS)?.delete(99))?;
    env.batch(|txn| txn.create_snapshot("a"))?;
    (2..20).try_for_each(|byte| env.batch(|txn| fill(txn, 0..40, byte)).and_then(|()| env.sync()))?;
    for (round, txn) in [env.read_snapshot("a")?, env.read()?].iter().enumerate() {
        let [plain, packed, restored] =
            ["plain", "packed", "restored"].map(|name| at(&format!("{name}{round}")));
        txn.copy_to(&plain, CopyOptions::new())?;
        txn.copy_to(&packed, CopyOptions::new().compact(true))?;
        txn.backup_to(at("backups"), BackupOptions::new())?;
        Options::new().restore(at("backups"), Choice::Newest, &restored, drop)?;
        assert_clean(txn);
        for path in [plain, packed, restored] {
            let copy = Env::open(&path)?;
            assert!(content(&*copy.read()?) == content(txn) && copy.read()?.snapshots()?.is_empty());
            copy.batch(|txn| fill(txn, 0..80, 30))?;
            assert_clean(&copy.read()?);
        }
    }
    let too_old = env.read_snapshot("a")?.backup_to(at("backups"), BackupOptions::new()).unwrap_err();
    assert!(too_old.to_string().ends_with("an older one needs a directory of its own"), "{too_old}");
    Ok(())
}

#[test]
fn a_compaction_and_a_scrub_name_the_snapshot_in_their_way() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = deferred(&dir);
    env.batch(|txn| fill(txn, 0..2000, 0x5a))?;
    env.batch(|txn| txn.table_mut(ROWS)?.delete_range(1000..))?;
    let mut begun = env.compaction()?.scrub(true);
    assert!(begun.step()?);
    env.batch(|txn| txn.create_snapshot("a").and_then(|_| txn.table_mut(ROWS)?.clear()))?;
    let is_named = |result: Result<()>| matches!(result.unwrap_err().kind(), ErrorKind::SnapshotInTheWay { name, .. } if name == "a");
    assert!(is_named(begun.run(|_| {})) && is_named(env.compaction()?.run(|_| {})));
    drop((begun, env));
    assert!(is_named(Options::new().compact(&dir, drop)));
    let env = deferred(&dir);
    env.batch(|txn| txn.delete_snapshot("a"))?;
    env.compaction()?.scrub(true).run(|_| {})?;
    let file = std::fs::read(env.data_path())?;
    assert!(file.len() < 200 << 10 && !file.windows(50).any(|bytes| bytes == [0x5a; 50]));
    Ok(())
}

#[test]
fn each_snapshot_is_charged_with_what_it_alone_holds() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = deferred(&dir);
    let put = |txn: &mut WriteTxn, key, mib: usize| txn.table_mut(ROWS)?.put(key, &vec![1; mib << 20]);
    env.batch(|txn| put(txn, 1, 1).and_then(|()| put(txn, 2, 4)))?;
    env.batch(|txn| txn.create_snapshot("a").and_then(|_| put(txn, 1, 2)))?;
    env.batch(|txn| txn.create_snapshot("b").and_then(|_| txn.table_mut(ROWS)?.clear()))?;
    let mib =
        || Vec::from_iter(env.read().unwrap().snapshot_sizes().unwrap().iter().map(|(_, bytes)| bytes >> 20));
    assert_eq!(mib(), [1, 2]);
    env.batch(|txn| txn.delete_snapshot("a"))?;
    assert_eq!(mib(), [6]);
    Ok(())
}

#[test]
fn a_file_whose_snapshots_are_deleted_needs_no_feature_bit() -> Result<()> {
    for durability in [Durability::Synced, Durability::Deferred] {
        let dir = tempfile::tempdir()?;
        let required_bits = |change: fn(&mut WriteTxn) -> Result<bool>| {
            Options::new().durability(durability).open(&dir).unwrap().batch(change).unwrap();
            let file = std::fs::read(dir.path().join("data.mdb")).unwrap();
            [0, 1, 2, 3].map(|page| file[page * 4096 + 20])
        };
        assert_eq!(required_bits(|txn| txn.create_snapshot("a").map(|_| true))[..2], [8, 8]);
        assert_eq!(required_bits(|txn| txn.delete_snapshot("a")), [0; 4]);
        assert_clean(&Env::open(&dir)?.read()?);
    }
    Ok(())
}

#[test]
fn a_rollback_of_more_tables_than_fit_the_write_budget() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = Options::new().durability(Durability::Deferred).write_budget(64 << 10).open(&dir)?;
    let put = |txn: &mut WriteTxn, table: u32, key: u32| {
        txn.table_mut(TableDef::<u32, Bytes>::new(&format!("t{table}")))?
            .put(key, &vec![1; 30 * table as usize % 7000])
    };
    env.batch(|txn| (0..400).try_for_each(|table| put(txn, table, 1)))?;
    let first = content(&*env.read()?);
    env.batch(|txn| {
        txn.create_snapshot("first")?;
        (0..150).try_for_each(|table| txn.rename_table(format!("t{table}"), format!("moved{table}")))?;
        (100..500).try_for_each(|table| put(txn, table, 2))
    })?;
    let (second, mut txn) = (content(&*env.read()?), env.write()?);
    txn.create_snapshot("second")?;
    for (name, expected) in [("first", &first), ("second", &second), ("first", &first)] {
        (0..600).step_by(3).try_for_each(|table| put(&mut txn, table, 3))?;
        txn.restore_snapshot(name)?;
        assert!(content(&txn) == *expected, "{name}");
    }
    txn.commit()?;
    assert!(content(&*env.read()?) == first && content(&*env.read_snapshot("second")?) == second);
    assert_clean(&env.read()?);
    Ok(())
}
