//! What differs between two snapshots. `tests/model` checks it for every kind of table and of change.

use mdbx_store::codec::{Bytes, Str};
use mdbx_store::{
    Change, CopyOptions, Env, ErrorKind, Kind, Multi, Order, ReadTxn, Result, TableDef, WriteTxn,
};

use crate::fixture::{BLOBS, Db, NUMBERS, SETS, TEXTS, assert_fails};

/// Commits, and gives the snapshots before and after.
fn around(env: &Env, work: impl FnOnce(&mut WriteTxn) -> Result<()>) -> Result<(ReadTxn, ReadTxn)> {
    let old = env.read()?;
    env.batch(work)?;
    Ok((old, env.read()?))
}

/// The changes, and the pages that were read to find them.
fn changes<M: Kind>(
    old: &ReadTxn,
    new: &ReadTxn,
    def: TableDef<u64, u64, M>,
) -> (Vec<Change<u64, u64>>, u64) {
    let mut changes = new.changes_since(old, def).unwrap();
    (changes.by_ref().map(Result::unwrap).collect(), changes.pages_read())
}

/// The tables that differ, each marked with `+`, `-` or `~`.
fn tables(old: &ReadTxn, new: &ReadTxn) -> Vec<String> {
    let marked = new.table_changes_since(old).unwrap().into_iter().map(|change| match change {
        Change::Added(name, _) => ('+', name),
        Change::Removed(name, _) => ('-', name),
        Change::Changed { key, .. } => ('~', key),
    });
    marked
        .map(|(mark, name)| format!("{mark}{}", name.map_or("(main)".into(), |name| name.to_string())))
        .collect()
}

#[test]
fn changes_come_in_key_order_and_in_either_direction() -> Result<()> {
    let db = Db::with_numbers(1..1000);
    let (old, new) = around(&db, |txn| {
        let mut table = txn.table_mut(NUMBERS)?;
        table.put(2000, 1)?;
        table.put(500, 2)?;
        table.put(600, 600)?;
        table.delete(1).map(drop)
    })?;
    let changed = |old, new| Change::Changed { key: 500, old, new };
    assert_eq!(
        changes(&old, &new, NUMBERS).0,
        [Change::Removed(1, 1), changed(500, 2), Change::Added(2000, 1)]
    );
    assert_eq!(
        changes(&new, &old, NUMBERS).0,
        [Change::Added(1, 1), changed(2, 500), Change::Removed(2000, 1)]
    );
    assert_eq!(changes(&new, &new, NUMBERS), (vec![], 0));
    Ok(())
}

#[test]
fn ten_changes_in_a_large_table_read_a_few_dozen_pages() -> Result<()> {
    let len = if std::env::var("MDBX_STORE_LONG").as_deref() == Ok("1") { 10_000_000 } else { 300_000 };
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(NUMBERS)?;
    (0..len).try_for_each(|key| table.put(2 * key, key))?;
    txn.commit()?;
    let (old, new) = around(&db, |txn| {
        let mut table = txn.table_mut(NUMBERS)?;
        (0..10).map(|tenth| (tenth, tenth * len / 5 + 1000)).try_for_each(|(tenth, key)| match tenth % 3 {
            0 => table.put(key, 0),
            1 => table.put(key + 1, 0),
            _ => table.delete(key).map(drop),
        })
    })?;
    // A second connection of the file shares its pages too.
    for new in [new, Env::open(&db.dir)?.read()?] {
        let (found, pages) = changes(&old, &new, NUMBERS);
        println!("{} changes among {len} entries: {pages} pages", found.len());
        assert!(found.len() == 10 && pages <= 72, "{} changes, {pages} pages", found.len());
    }
    Ok(())
}

#[test]
fn the_cost_follows_the_change_when_the_tree_changes_its_shape() -> Result<()> {
    let db = Db::new();
    let fill = |txn: &mut WriteTxn, mut values: std::ops::Range<u64>| {
        let mut sets = txn.table_mut(SETS)?;
        values.try_for_each(|value| sets.put(7, value))
    };
    db.batch(|txn| fill(txn, 0..40_000))?;
    let (shallow, deep) = around(&db, |txn| fill(txn, 40_000..200_000))?;
    let stats = |txn: &ReadTxn| txn.table_info("sets").unwrap().stats();
    assert!(stats(&shallow).depth() < stats(&deep).depth());
    let (found, pages) = changes(&shallow, &deep, SETS);
    assert!(found.into_iter().eq((40_000..200_000).map(|value| Change::Added(7, value))));
    assert!(pages < stats(&deep).pages() - stats(&shallow).pages() + 10, "{pages} pages");

    // Whole leaves go, so that those which both have are no longer side by side.
    let (old, new) = around(&db, |txn| txn.table_mut(SETS)?.delete_values(7, ..2000).map(drop))?;
    let (found, pages) = changes(&old, &new, SETS);
    assert!(found.into_iter().eq((0..2000).map(|value| Change::Removed(7, value))));
    assert!(pages < 20, "{pages} pages");
    Ok(())
}

#[test]
fn large_values_are_compared_by_their_bytes() -> Result<()> {
    let (db, zeros, ones) = (Db::new(), [0; 9000], [1; 9000]);
    db.batch(|txn| (0..4).try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &zeros)))?;
    let (old, new) = around(&db, |txn| {
        let mut blobs = txn.table_mut(BLOBS)?;
        blobs.put(1, &zeros).and(blobs.put(2, &ones)).and(blobs.put(3, b""))
    })?;
    let changed = |key, new| Change::Changed { key, old: &zeros[..], new };
    assert_eq!(
        new.changes_since(&old, BLOBS)?.collect::<Result<Vec<_>>>()?,
        [changed(2, &ones[..]), changed(3, b"")]
    );
    Ok(())
}

#[test]
fn a_key_that_is_spelt_anew_is_removed_with_all_its_duplicates_and_then_added() -> Result<()> {
    const CASELESS: Order =
        Order::custom("caseless", &|a, b| a.to_ascii_lowercase().cmp(&b.to_ascii_lowercase()));
    const PLAIN: TableDef<Str, Str, Multi> = TableDef::new("tags");
    const TAGS: TableDef<Str, Str, Multi> = PLAIN.key_order(CASELESS).value_order(CASELESS);
    let db = Db::new();
    let fill = |txn: &mut WriteTxn, entries: [(&str, &str); 3]| {
        let mut tags = txn.table_mut(TAGS)?;
        tags.clear()?;
        entries.into_iter().try_for_each(|(key, value)| tags.put(key, value))
    };
    db.batch(|txn| fill(txn, [("a", "x"), ("a", "y"), ("b", "z")]))?;
    let (old, new) = around(&db, |txn| fill(txn, [("A", "x"), ("A", "y"), ("b", "Z")]))?;
    use Change::{Added, Removed};
    assert_eq!(
        new.changes_since(&old, TAGS)?.collect::<Result<Vec<_>>>()?,
        [
            Removed("a", "x"),
            Removed("a", "y"),
            Added("A", "x"),
            Added("A", "y"),
            Removed("b", "z"),
            Added("b", "Z")
        ]
    );
    assert_fails!(new.changes_since(&old, PLAIN), ErrorKind::OrderMissing { .. });
    assert_eq!(tables(&old, &new), ["~tags"]);
    Ok(())
}

#[test]
fn a_missing_table_counts_as_empty() -> Result<()> {
    let db = Db::new();
    let (old, new) = around(&db, |txn| txn.table_mut(NUMBERS)?.put(1, 2))?;
    assert_eq!(changes(&old, &new, NUMBERS).0, [Change::Added(1, 2)]);
    assert_eq!(changes(&new, &old, NUMBERS).0, [Change::Removed(1, 2)]);
    assert_eq!(changes(&old, &new, SETS).0, []);
    Ok(())
}

#[test]
fn a_table_that_was_made_again_in_another_way_is_refused() -> Result<()> {
    let db = Db::with_numbers(0..3);
    let (old, reversed) = around(&db, |txn| {
        txn.remove_table("numbers")?;
        txn.table_mut(NUMBERS.key_order(Order::REVERSED))?.put(1, 1)
    })?;
    let message = assert_fails!(reversed.changes_since(&old, NUMBERS), ErrorKind::TableMismatch(_));
    assert!(message.contains("table \"numbers\": it is of another kind or in another order"), "{message}");
    assert_fails!(
        old.changes_since(&old, TableDef::<u64, u64, Multi>::new("numbers")),
        ErrorKind::TableMismatch(_)
    );
    assert_eq!(tables(&old, &reversed), ["~numbers"]);
    Ok(())
}

#[test]
fn only_tables_that_differ_are_listed() -> Result<()> {
    let db = Db::with_numbers(0..1000);
    db.batch(|txn| txn.table_mut(TEXTS)?.put("a", "b").and(txn.table_mut(SETS)?.put(1, 1)))?;
    let (old, new) = around(&db, |txn| {
        txn.table_mut(NUMBERS)?.put(5, 6).and(txn.table_mut(NUMBERS)?.put(5, 5))?;
        txn.table_mut(TableDef::<Bytes, Bytes>::main())?.put(b"", b"")?;
        txn.table_mut(TEXTS)?.put("a", "c")?;
        txn.table_mut(BLOBS)?;
        txn.rename_table("sets", "was sets")
    })?;
    assert_eq!(tables(&old, &new), ["~(main)", "+blobs", "-sets", "~texts", "+was sets"]);
    assert!(tables(&new, &new).is_empty());
    let Change::Changed { old, new, .. } = new.table_changes_since(&old)?[0] else { unreachable!() };
    assert_eq!((old.stats().entries(), new.stats().entries()), (0, 1));
    Ok(())
}

#[test]
fn another_database_is_read_in_full_though_its_links_are_equal() -> Result<()> {
    let (db, dir) = (Db::with_numbers(0..5000), tempfile::tempdir()?);
    let original = db.read()?;
    original.copy_to(dir.path().join("copy"), CopyOptions::new())?;
    let copy = Env::open(dir.path().join("copy"))?;
    let (same, changed) = around(&copy, |txn| txn.table_mut(NUMBERS)?.put(7, 8))?;
    let pages = 2 * original.table_info("numbers")?.stats().pages();
    assert_eq!(changes(&original, &same, NUMBERS), (vec![], pages));
    assert_eq!(
        changes(&original, &changed, NUMBERS),
        (vec![Change::Changed { key: 7, old: 7, new: 8 }], pages)
    );
    assert_eq!((tables(&original, &same), tables(&original, &changed)), (vec![], vec!["~numbers".into()]));
    Ok(())
}

#[test]
fn damage_is_an_error_that_ends_the_changes() -> Result<()> {
    let db = Db::new();
    db.batch(|txn| txn.table_mut(TEXTS)?.put("a", "needle").and(txn.table_mut(TEXTS)?.put("b", "hay")))?;
    let (db, empty) = (db.damaged_at(b"needle")?, Db::new());
    let (new, old) = (db.read()?, empty.read()?);
    let mut changes = new.changes_since(&old, TEXTS)?;
    assert!(assert_fails!(changes.next().unwrap(), ErrorKind::Damaged { .. }).contains("table \"texts\""));
    assert!(changes.next().is_none());
    Ok(())
}
