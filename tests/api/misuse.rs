//! Forgetting, swapping, panicking and lying: none of it harms committed data.

use std::cell::Cell;
use std::cmp::Ordering;
use std::mem;

use mdbx_store::codec::{Bytes, Codec, Scratch};
use mdbx_store::{Error, ErrorKind, Multi, Options, Order, Result, TableDef, TableMut};

use crate::fixture::{BLOBS, Db, NUMBERS, SETS, assert_fails, numbers, panics};

#[test]
fn a_forgotten_table_cursor_or_split_keeps_its_changes() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(NUMBERS)?;
    table.put(1, 1)?;
    let mut cursor = table.cursor_mut()?;
    cursor.put(2, 2)?;
    #[allow(clippy::forget_non_drop, reason = "it must stay harmless if these types gain a destructor")]
    {
        mem::forget(cursor);
        mem::forget(table);
    }
    let mut split = txn.split();
    split.table_mut(NUMBERS)?.put(3, 3)?;
    split.table_mut(SETS)?.put(4, 4)?;
    mem::forget(split);
    txn.commit()?;
    assert_eq!(numbers(&*db.read()?)?, [1, 2, 3]);
    assert_eq!(db.read()?.table(SETS)?.get(4)?, Some(4));
    db.assert_sound();
    Ok(())
}

#[test]
fn a_forgotten_nested_transaction_is_aborted() -> Result<()> {
    for writes_again in [false, true] {
        let db = Db::with_numbers(0..1);
        let mut txn = db.write()?;
        txn.table_mut(NUMBERS)?.put(1, 1)?;
        let mut child = txn.nested()?;
        child.table_mut(NUMBERS)?.put(2, 2)?;
        let mut grandchild = child.nested()?;
        grandchild.table_mut(BLOBS)?.put(3, &[3; 100_000])?;
        mem::forget(grandchild);
        mem::forget(child);
        if writes_again {
            assert!(!txn.table_mut(NUMBERS)?.delete(2)?);
        }
        txn.commit()?;
        assert_eq!(numbers(&*db.read()?)?, [0, 1]);
        assert_eq!(db.read()?.table_names()?, ["numbers"]);
        db.assert_sound();
    }
    Ok(())
}

#[test]
fn a_forgotten_writer_keeps_the_lock_and_commits_nothing() -> Result<()> {
    let db = Db::with_numbers(0..2);
    let mut txn = db.write()?;
    txn.table_mut(NUMBERS)?.clear()?;
    mem::forget(txn);
    assert!(db.try_write()?.is_none());
    assert_eq!(numbers(&*db.read()?)?, [0, 1]);
    db.assert_sound();
    Ok(())
}

#[test]
fn a_forgotten_reader_only_keeps_its_slot() -> Result<()> {
    let db = Db::with_numbers(0..2);
    mem::forget(db.read()?);
    (2..50).try_for_each(|key| db.batch(|txn| txn.table_mut(NUMBERS)?.put(key, key)))?;
    assert_eq!(db.readers()?.iter().map(|reader| reader.commit_id()).collect::<Vec<_>>(), [1]);
    assert_eq!(db.read()?.table(NUMBERS)?.len(), 50);
    db.assert_sound();
    Ok(())
}

#[test]
fn swapped_transactions_tables_and_cursors_stay_with_their_own_data() -> Result<()> {
    let (left, right) = (Db::with_numbers(0..1), Db::with_numbers(10..11));
    let (mut a, mut b) = (left.write()?, right.write()?);
    mem::swap(&mut a, &mut b);
    {
        // A nested transaction of one database changes places with the outermost one of another.
        let (mut nested, mut outermost) = (b.nested()?, a);
        mem::swap(&mut nested, &mut outermost);
        let (mut of_right, mut of_left) = (nested.table_mut(NUMBERS)?, outermost.table_mut(NUMBERS)?);
        mem::swap(&mut of_right, &mut of_left);
        of_right.put(1, 1)?;
        let (mut on_left, mut on_right) = (of_right.cursor_mut()?, of_left.cursor_mut()?);
        on_left.first()?;
        on_right.put(11, 11)?;
        mem::swap(&mut on_left, &mut on_right);
        assert!(on_right.delete()?);
        nested.commit()?;
        outermost.commit()?;
    }
    b.commit()?;
    assert_eq!((numbers(&*left.read()?)?, numbers(&*right.read()?)?), (vec![1], vec![10, 11]));
    left.assert_sound();
    right.assert_sound();
    Ok(())
}

#[test]
fn a_batch_whose_transaction_is_swapped_away_still_ends() -> Result<()> {
    let (db, other) = (Db::with_numbers(0..1), Db::new());
    db.batch(|txn| {
        txn.table_mut(NUMBERS)?.put(1, 1)?;
        mem::forget(mem::replace(txn, other.write()?));
        txn.table_mut(NUMBERS)?.put(2, 2)
    })?;
    assert_eq!((numbers(&*db.read()?)?, numbers(&*other.read()?)?), (vec![0], vec![2]));
    assert!(db.try_write()?.is_some());
    Ok(())
}

#[test]
fn a_panic_while_filling_poisons_the_transaction() -> Result<()> {
    let db = Db::with_numbers(0..2);
    for len in [8, 100_000] {
        let mut txn = db.write()?;
        let mut table = txn.table_mut(NUMBERS)?;
        assert!(panics(|| table.put_with(1, len, |_| panic!("in fill"))));
        assert_fails!(table.get(1), ErrorKind::TxnPoisoned);
        assert_fails!(table.put(5, 5), ErrorKind::TxnPoisoned);
        assert_fails!(txn.nested(), ErrorKind::TxnPoisoned);
        assert_fails!(txn.commit(), ErrorKind::TxnPoisoned);
    }
    assert_eq!(db.read()?.table(NUMBERS)?.get(1)?, Some(1));
    db.assert_sound();
    Ok(())
}

#[test]
fn an_update_that_fails_or_panics_changes_nothing() -> Result<()> {
    let db = Db::with_numbers(0..2);
    let mut txn = db.write()?;
    let mut table = txn.table_mut(NUMBERS)?;
    assert!(panics(|| table.update(1, |_, update| update.set(9).map(|()| panic!("in update")))));
    assert_fails!(
        table.update(1, |_, update| update.set(9).and(Err::<(), _>(Error::codec("no")))),
        ErrorKind::Codec(_)
    );
    assert_eq!(table.update(1, |old, _| Ok(old))?, Some(1));
    table.put(2, 2)?;
    txn.commit()?;
    assert_eq!(db.read()?.table(NUMBERS)?.get_many([1, 2])?, [Some(1), Some(2)]);
    Ok(())
}

#[test]
fn a_thread_that_panics_with_the_writer_releases_it() -> Result<()> {
    let db = Db::with_numbers(0..1);
    let mut txn = db.write()?;
    let thread =
        std::thread::spawn(move || txn.table_mut(NUMBERS).unwrap().put(1, 1).map(|()| panic!("writing")));
    assert!(thread.join().is_err());
    assert_eq!(numbers(&db.try_write()?.unwrap())?, [0]);
    Ok(())
}

struct GaveUp;

/// Panics without the cost of a message and a backtrace.
fn give_up() -> ! {
    std::panic::resume_unwind(Box::new(GaveUp))
}

fn noise() -> u64 {
    thread_local!(static CALLS: Cell<u64> = const { Cell::new(0) });
    let mixed = CALLS.replace(CALLS.get() + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32
}

/// Gives other bytes at each call, or fails, or panics.
enum Fickle {}

impl Codec for Fickle {
    type In<'a> = u64;
    type Out<'a> = ();

    fn encode<'a>(_: &'a u64, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
        match noise() % 50 {
            0 => give_up(),
            1 => Err(Error::codec("in encode")),
            _ => Ok(scratch.push(&noise().to_le_bytes().repeat(noise() as usize % 130))),
        }
    }

    fn decode(_: &[u8]) -> Result<()> {
        Self::encode(&0, &mut Scratch::new()).map(drop)
    }
}

/// Stores each number in so many bytes that a few hundred make a tree of several levels.
enum Padded {}

impl Codec for Padded {
    type In<'a> = u64;
    type Out<'a> = ();

    fn encode<'a>(item: &'a u64, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
        Ok(scratch.push(&item.to_be_bytes().repeat(*item as usize * 7 % 120)))
    }

    fn decode(_: &[u8]) -> Result<()> {
        Ok(())
    }
}

/// Makes random calls, and ignores what they give. Only the user's own code may panic.
fn thrash<C: for<'a> Codec<In<'a> = u64>, M>(table: &mut TableMut<C, C, M>) {
    for _ in 0..400 {
        let (choice, key, value) = (noise() % 16, noise() % 60, noise() % 300);
        let call = std::panic::AssertUnwindSafe(|| match choice {
            0 => table.delete(key).map(drop),
            1 if value < 30 => table.delete_range(key..key + 2).map(drop),
            1 | 2 => table.range(key..value).map(|range| range.rev().take(50).for_each(drop)),
            3 => table.get_many([key, value]).map(drop),
            4 | 5 => {
                let mut cursor = table.cursor_mut()?;
                cursor.seek(key)?;
                cursor.replace(value).and(cursor.delete()).and(cursor.put(key, value))
            }
            _ => table.put(key, value),
        });
        if let Err(cause) = std::panic::catch_unwind(call) {
            assert!(cause.is::<GaveUp>(), "the library panicked");
        }
    }
}

fn assert_survives<C: for<'a> Codec<In<'a> = u64>>(order: Order) -> Result<()> {
    let db = Db::with(Options::new().write_budget(100_000));
    db.batch(|txn| (0..1000).try_for_each(|key| txn.table_mut(NUMBERS)?.put(key, key)))?;
    for _ in 0..10 {
        let mut txn = db.write()?;
        thrash(&mut txn.table_mut(TableDef::<C, C>::new("unique").key_order(order))?);
        thrash(
            &mut txn.table_mut(TableDef::<C, C, Multi>::new("multi").key_order(order).value_order(order))?,
        );
        txn.commit()?;
        db.assert_sound();
    }
    let txn = db.read()?;
    assert_eq!(numbers(&txn)?, (0..1000).collect::<Vec<_>>());
    let multi = txn.table(TableDef::<Bytes, Bytes, Multi>::new("multi"))?;
    assert!(!multi.is_empty());
    assert_eq!(multi.iter()?.map(Result::unwrap).count() as u64, multi.len());
    Ok(())
}

#[test]
fn a_codec_that_lies_or_panics_damages_nothing() -> Result<()> {
    assert_survives::<Fickle>(Order::BYTES)
}

#[test]
fn a_comparator_that_panics_damages_nothing() -> Result<()> {
    assert_survives::<Padded>(Order::custom("panics", &|a, b| {
        if noise().is_multiple_of(100) { give_up() } else { a.cmp(b) }
    }))
}

#[test]
fn a_comparator_that_lies_damages_nothing() -> Result<()> {
    const ANSWERS: [Ordering; 3] = [Ordering::Less, Ordering::Equal, Ordering::Greater];
    assert_survives::<Padded>(Order::custom("random", &|_, _| ANSWERS[noise() as usize % 3]))?;
    assert_survives::<Padded>(Order::custom("less", &|_, _| Ordering::Less))?;
    assert_survives::<Padded>(Order::custom("sometimes", &|a, b| {
        if noise().is_multiple_of(20) { ANSWERS[noise() as usize % 3] } else { a.cmp(b) }
    }))
}
