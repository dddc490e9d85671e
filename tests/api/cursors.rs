//! Where a cursor is after each kind of move and change. The model tests try the combinations.

use mdbx_store::codec::{Prefix, Str};
use mdbx_store::{ErrorKind, Multi, Options, Result, TableDef};

use crate::fixture::{Db, NUMBERS, SETS, assert_fails};

#[test]
fn running_off_an_end_or_missing_a_key_leaves_a_gap() -> Result<()> {
    let db = Db::with_numbers(1..3);
    let txn = db.read()?;
    let table = txn.table(NUMBERS)?;
    assert_eq!(table.cursor()?.current()?, None);
    assert_eq!(table.cursor()?.next()?, Some((1, 1)));
    let mut cursor = table.cursor()?;
    assert_eq!(cursor.prev()?, Some((2, 2)));
    assert_eq!(
        [cursor.next()?, cursor.next()?, cursor.current()?, cursor.prev()?],
        [None, None, None, Some((2, 2))]
    );
    assert_eq!([cursor.seek_exact(0)?, cursor.prev()?, cursor.next()?], [None, None, Some((1, 1))]);
    Ok(())
}

#[test]
fn deleting_while_moving_either_way_meets_each_entry_once() -> Result<()> {
    let entries =
        || (0..90u64).flat_map(|key| (0..[1, 3, 2000][key as usize % 3]).map(move |value| (key, value)));
    for (forward, budget, keep) in
        [(true, 1 << 30, 3), (false, 1 << 30, 3), (true, 0, 700), (false, 16384, u64::MAX)]
    {
        let survives = |&(key, value): &(u64, u64)| (key + value + 1) % keep == 0;
        let db = Db::with(Options::new().write_budget(budget));
        db.batch(|txn| entries().try_for_each(|(key, value)| txn.table_mut(SETS)?.put(key, value)))?;

        let (mut txn, mut met) = (db.write()?, Vec::new());
        let mut table = txn.table_mut(SETS)?;
        let mut cursor = table.cursor_mut()?;
        while let Some(entry) = if forward { cursor.next()? } else { cursor.prev()? } {
            met.push(entry);
            assert!(survives(&entry) || cursor.delete()?);
        }
        if !forward {
            met.reverse();
        }
        assert!(met.into_iter().eq(entries()));
        assert!(table.iter()?.map(Result::unwrap).eq(entries().filter(survives)));
        txn.commit()?;
        db.assert_sound();
    }
    Ok(())
}

#[test]
fn next_key_ends_after_the_only_key_is_deleted_and_put_back() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(SETS)?;
    let mut cursor = table.cursor_mut()?;
    cursor.put(1, 1)?;
    assert!(cursor.delete()? && !cursor.delete()? && !cursor.replace(2)?);
    cursor.put(1, 1)?;
    assert_eq!([cursor.next_key()?, cursor.next_key()?, cursor.prev_key()?], [None, None, Some((1, 1))]);
    Ok(())
}

#[test]
fn a_duplicate_is_found_by_its_leading_parts_and_replaced_in_place() -> Result<()> {
    type Score = (Str, u32);
    const SCORES: TableDef<u8, Score, Multi> = TableDef::new("scores");
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(SCORES)?;
    [("ad", 1), ("adam", 2), ("bo", 3)].into_iter().try_for_each(|score| table.put(0, score))?;
    let mut cursor = table.cursor_mut()?;
    assert_eq!(cursor.seek_value(0, Prefix::<Score>::new().part("ada")?)?, None);
    assert_eq!(cursor.next()?, Some((0, ("adam".into(), 2))));
    assert!(cursor.replace(("adam", 9))?);
    assert_fails!(cursor.replace(("zed", 0)), ErrorKind::OutOfOrder);
    assert_eq!(cursor.current()?, Some((0, ("adam".into(), 9))));
    Ok(())
}

#[test]
fn an_entry_that_does_not_decode_is_an_error_and_can_be_passed_or_deleted() -> Result<()> {
    let db = Db::with_numbers(0..3);
    let mut txn = db.write()?;
    let mut table = txn.table_mut(NUMBERS)?;
    table.cast::<u64, Str>().put(1, "one")?;
    assert_eq!(table.iter()?.map(|entry| entry.is_ok()).collect::<Vec<_>>(), [true, false, true]);
    let mut cursor = table.cursor_mut()?;
    let message = assert_fails!(cursor.seek(1), ErrorKind::Codec(_));
    assert!(message.ends_with("table \"numbers\": codec: expected 8 bytes, found 3"), "{message}");
    assert!(cursor.delete()?);
    assert_eq!(cursor.next()?, Some((2, 2)));
    Ok(())
}
