//! Whatever a transaction does, a replay of the WAL gives the same entries, without comparators.

use std::cmp::Ordering;

use fastrand::Rng;
use mdbx_store::codec::Bytes;
use mdbx_store::raw::WalPolicy;
use mdbx_store::{Env, ErrorKind, Kind, Multi, Order, Result, TableDef, TableMut, Unique, WriteTxn};

use crate::allocations::peak_during;
use crate::content::noise;
use crate::logged::{EAGER, Logged, state};
use crate::scale::seeds;
use crate::specimen::options;

type Def<M> = TableDef<'static, Bytes, Bytes, M>;

fn backwards(a: &[u8], b: &[u8]) -> Ordering {
    b.cmp(a)
}

const CUSTOM: Order = Order::custom("backwards", &backwards);
const UNIQUE: [Def<Unique>; 5] = [
    Def::main(),
    Def::new("reversed").key_order(Order::REVERSED).align(8),
    Def::new("integer").key_order(Order::INTEGER),
    Def::new("whole").whole_separators(),
    Def::new("custom").key_order(CUSTOM),
];
const MULTI: [Def<Multi>; 6] = [
    Def::new("varied"),
    Def::new("fixed").fixed_width(),
    Def::new("reversed values").value_order(Order::REVERSED),
    Def::new("custom values").value_order(CUSTOM),
    Def::new("custom keys").key_order(CUSTOM),
    Def::new("all custom").key_order(CUSTOM).value_order(CUSTOM).fixed_width(),
];

fn pick<M: Copy>(defs: &[Def<M>], rng: &mut Rng) -> Def<M> {
    defs[rng.usize(..defs.len())]
}

/// A replay has no comparator, and must leave separators by which one finds every entry.
fn assert_all_are_found<M: Kind>(env: &Env, def: Def<M>) {
    let txn = env.read().unwrap();
    let Some(table) = txn.try_table(def).unwrap() else { return };
    let (mut cursor, mut last_key) = (table.cursor().unwrap(), None);
    for (key, value) in table.iter().unwrap().map(Result::unwrap) {
        if last_key.replace(key) != Some(key) {
            assert_eq!(cursor.seek(key).unwrap(), Some((key, value)));
        }
    }
}

fn assert_all_duplicates_are_found(env: &Env, def: Def<Multi>) {
    assert_all_are_found(env, def);
    let txn = env.read().unwrap();
    let Some(table) = txn.try_table(def).unwrap() else { return };
    assert!(
        table
            .iter()
            .unwrap()
            .map(Result::unwrap)
            .all(|(key, value)| table.contains_value(key, value).unwrap())
    );
}

/// A refusal changes nothing, so it must leave no trace in the record either.
fn unless_refused(result: Result<()>) -> Result<()> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::OutOfOrder | ErrorKind::WrongWidth { .. }) => Ok(()),
        result => result,
    }
}

fn edit<M: Kind>(
    table: &mut TableMut<'_, Bytes, Bytes, M>,
    keys: u32,
    longest: usize,
    rng: &mut Rng,
) -> Result<()> {
    let [key, other] = [(); 2].map(|()| rng.u32(..keys).to_be_bytes());
    let len = if rng.u8(..4) == 0 { rng.usize(..longest) } else { 200 };
    let mut value = noise(rng, len);
    unless_refused(match rng.u32(..200) {
        0..110 => table.put(&key, &value),
        110..120 => table.insert(&key, &value).map(drop),
        120..130 => table.append(&(keys + rng.u32(..keys)).to_be_bytes(), &value),
        130..136 => table.delete(&key).map(drop),
        136 => table.delete_range(&key[..]..&other[..]).map(drop),
        137 if rng.u8(..4) == 0 => table.clear(),
        choice => {
            let mut cursor = table.cursor_mut()?;
            cursor.seek(&key)?;
            (0..rng.u8(..20)).try_for_each(|_| cursor.next().map(drop))?;
            if let Some((_, old)) = cursor.next()?.filter(|(_, old)| !old.is_empty() && rng.bool()) {
                // Most likely still between its neighbours.
                value = old.to_vec();
                value[old.len() / 2] ^= 1;
            }
            if choice % 4 == 0 { cursor.delete().map(drop) } else { cursor.replace(&value).map(drop) }
        }
    })
}

fn change(txn: &mut WriteTxn<'_>, rng: &mut Rng) -> Result<()> {
    match rng.u32(..200) {
        0..70 => edit(&mut txn.table_mut(pick(&UNIQUE, rng))?, 150, 6000, rng),
        70..160 => edit(&mut txn.table_mut(pick(&MULTI, rng))?, 4, 400, rng),
        160..172 => {
            let (key, len) = (rng.u32(..150).to_be_bytes(), rng.usize(..6000));
            txn.table_mut(pick(&UNIQUE, rng))?.put_with(&key, len, |value| rng.fill(value))
        }
        172..178 => {
            let (mut split, mut other) = (txn.split(), rng.fork());
            let (mut unique, mut multi) =
                (split.table_mut(pick(&UNIQUE, rng))?, split.table_mut(pick(&MULTI, rng))?);
            std::thread::scope(|scope| {
                let thread = scope.spawn(|| edit(&mut multi, 4, 400, &mut other));
                edit(&mut unique, 150, 6000, rng).and(thread.join().unwrap())
            })
        }
        178 if rng.u8(..4) == 0 => txn.remove_table("whole").map(drop),
        179 if txn.try_table(UNIQUE[3])?.is_some() => {
            txn.remove_table("renamed").and_then(|_| txn.rename_table("whole", "renamed"))
        }
        180 => txn.set_quota(Some(rng.u64(1 << 30..1 << 31))),
        _ => {
            let mut nested = txn.nested()?;
            (0..3).try_for_each(|_| change(&mut nested, rng))?;
            if rng.bool() { nested.commit() } else { Ok(()) }
        }
    }
}

#[test]
fn every_kind_of_change_is_replayed_or_makes_a_checkpoint() {
    let mut replayed = 0;
    for seed in seeds(2, 60) {
        let budget = [1 << 28, 12 << 10][seed as usize % 2];
        let (db, rng) = (
            Logged::with(|options| options.wal_policy(EAGER).write_budget(budget)),
            &mut Rng::with_seed(seed),
        );
        for commit in 0..160 {
            let mut txn = db.env.write().unwrap();
            (0..if commit == 0 { 1500 } else { rng.u32(1..6) })
                .try_for_each(|_| change(&mut txn, rng))
                .unwrap();
            txn.commit().unwrap();
            db.machine.state().log.clear();
            if commit % 4 == 0 && db.logged_commits() > 0 {
                let path = db.place(&db.after_power_loss());
                let env = options(&path)
                    .read_only(rng.bool())
                    .write_budget([1 << 28, 1][rng.usize(..2)])
                    .open(&path)
                    .unwrap();
                assert!(state(&env) == state(&db.env), "seed {seed}, commit {commit}");
                assert_all_are_found(&env, UNIQUE[4]);
                MULTI[3..].iter().for_each(|&def| assert_all_duplicates_are_found(&env, def));
                assert_eq!(env.info().unwrap().quota(), db.env.info().unwrap().quota());
                replayed += env.recovery().unwrap().replayed_commits();
            }
        }
    }
    println!("{replayed} commits were replayed");
    assert!(replayed > 100);
}

#[test]
fn puts_and_deletes_in_a_custom_order_are_logged() {
    let db = Logged::new(EAGER);
    let put = |key: u8| db.env.batch(|txn| txn.table_mut(UNIQUE[4])?.put(&[key], b"")).unwrap();
    let delete = |key: u8| assert!(db.env.batch(|txn| txn.table_mut(UNIQUE[4])?.delete(&[key])).unwrap());
    (0..9).for_each(put);
    [1, 5, 6].into_iter().for_each(delete);
    put(5);
    // The first commit creates the table, and the second makes the WAL.
    assert_eq!(db.logged_commits(), 11);
    let path = db.place(&db.after_power_loss());
    assert!(state(&options(&path).open(&path).unwrap()) == state(&db.env));
}

/// Long keys give three levels or more, and most ranks then lie at the edge of a leaf. Deletes leave separators that belong to
/// no entry, so that a key between two leaves may be on either side.
#[test]
fn inserts_by_rank_are_found_again_wherever_they_fall() {
    let mut replayed = 0;
    for seed in seeds(1, 40) {
        let policy = WalPolicy { first_size: 1 << 20, allowance: 1 << 20, ..EAGER };
        let (db, rng) = (Logged::new(policy), &mut Rng::with_seed(seed));
        let long = |number: u32, len: usize| [&number.to_be_bytes()[..], &vec![7; len]].concat();
        let change = |txn: &mut WriteTxn<'_>, rng: &mut Rng| {
            let (number, byte) = (rng.u32(..600), rng.u8(..));
            let (key, is_put) = (long(number, 200 + number as usize % 300), rng.u8(..3) > 0);
            let mut unique = txn.table_mut(UNIQUE[4])?;
            match rng.u8(..3) {
                _ if !is_put => unique.delete(&key).map(drop)?,
                0 => unique.put_with(&key, rng.usize(..3000), |value| value.fill(byte))?,
                _ => unique.put(&key, &vec![byte; rng.usize(..900)])?,
            }
            // A few keys have duplicates over many leaves, and the others have few.
            let key = if rng.bool() { long(number % 3 * 200, 300) } else { long(number / 4, 300) };
            for def in &MULTI[3..] {
                let (mut multi, value) = (txn.table_mut(*def)?, long(rng.u32(..150), 400));
                if is_put { multi.put(&key, &value)? } else { multi.delete_value(&key, &value).map(drop)? }
            }
            Ok::<_, mdbx_store::Error>(())
        };
        for commit in 0..42 {
            let count = if commit == 0 { 600 } else { 8 };
            db.env.batch(|txn| (0..count).try_for_each(|_| change(txn, rng))).unwrap();
            db.machine.state().log.clear();
            if commit % 20 == 1 && db.logged_commits() > 0 {
                let path = db.place(&db.after_power_loss());
                let env = options(&path).read_only(rng.bool()).open(&path).unwrap();
                assert!(env.read().unwrap().table_info("custom").unwrap().stats().depth() >= 3);
                assert!(state(&env) == state(&db.env), "seed {seed}, commit {commit}");
                assert_all_are_found(&env, UNIQUE[4]);
                MULTI[3..].iter().for_each(|&def| assert_all_duplicates_are_found(&env, def));
                replayed += env.recovery().unwrap().replayed_commits();
            }
        }
    }
    assert!(replayed >= 20, "{replayed}");
}

#[test]
fn a_value_that_an_aborted_child_filled_leaves_no_put_in_the_record() {
    let db = Logged::new(EAGER);
    let put = |key: u8| db.env.batch(|txn| txn.table_mut(UNIQUE[4])?.put(&[key], b"old")).unwrap();
    (0..3).for_each(put);
    assert!(db.env.batch(|txn| txn.table_mut(UNIQUE[4])?.delete(&[0])).unwrap());
    let mut txn = db.env.write().unwrap();
    assert!(txn.table_mut(UNIQUE[4]).unwrap().delete(&[1]).unwrap());
    txn.nested().unwrap().table_mut(UNIQUE[4]).unwrap().put_with(&[2], 3, |value| value.fill(1)).unwrap();
    txn.commit().unwrap();
    assert_eq!(db.logged_commits(), 3);
    let path = db.place(&db.after_power_loss());
    assert!(state(&options(&path).open(&path).unwrap()) == state(&db.env));
}

#[test]
fn a_replay_of_scattered_deletes_keeps_to_the_write_budget() {
    let db = Logged::new(EAGER);
    let (table, keys) = (UNIQUE[4], || (0..3000u32).rev().map(u32::to_be_bytes));
    db.env.batch(|txn| keys().try_for_each(|key| txn.table_mut(table)?.put(&key, &[1; 900]))).unwrap();
    db.env.batch(|txn| txn.table_mut(UNIQUE[0])?.put(b"makes the log", b"")).unwrap();
    let delete = |txn: &mut WriteTxn<'_>, key: [u8; 4]| txn.table_mut(table)?.delete(&key).map(drop);
    db.env.batch(|txn| keys().step_by(4).try_for_each(|key| delete(txn, key))).unwrap();
    assert_eq!(db.logged_commits(), 1);
    let path = db.place(&db.after_power_loss());
    let mut env = None;
    let peak = peak_during(|| env = options(&path).read_only(true).write_budget(64 << 10).open(&path).ok());
    // The log itself is read whole. The deletes change 3 MB of leaves.
    assert!(peak < 600 << 10, "{peak}");
    let env = env.unwrap();
    let txn = env.read().unwrap();
    assert!(txn.table(table).unwrap().len() == 2250 && txn.check().unwrap().is_clean());
}
