//! A page that changes under an open database, as when the kernel evicts it and the disk has something else, is never
//! returned for long and never gets a new checksum.

use std::fs::{self, File};
use std::time::Duration;

use mdbx_store::{Env, ErrorKind, Result};

use crate::content::PLAIN;
use crate::machine::{Call, Fault, Machine};
use crate::platform::{EIO, FileExt};
use crate::recovery::fill;
use crate::scale::scratch;

const KEY: u32 = 20;
const NEEDLE: &[u8] = b"balance=1000";
const SMALL: usize = 1;
const LARGE: usize = 1000;

/// Stores the needle, repeated, among other entries.
fn store(env: &Env, repeats: usize) {
    fill(env, 0..40, 1).unwrap();
    env.batch(|txn| txn.table_mut(PLAIN[0])?.put(KEY, &NEEDLE.repeat(repeats))).unwrap();
    // Another leaf is changed last, so that the writer keeps no buffer of this one.
    fill(env, 39..40, 1).unwrap();
}

/// Changes every copy of the needle, those in free pages too.
fn damage(env: &Env) {
    let (bytes, file) =
        (fs::read(env.data_path()).unwrap(), File::options().write(true).open(env.data_path()).unwrap());
    for at in (0..bytes.len()).filter(|&at| bytes[at..].starts_with(NEEDLE)) {
        file.write_all_at(b"B", at as u64).unwrap();
    }
}

fn get(env: &Env) -> Result<()> {
    env.read()?.table(PLAIN[0])?.get(KEY).map(drop)
}

fn is_damaged(result: Result<()>) -> bool {
    result.is_err_and(|error| matches!(error.kind(), ErrorKind::Damaged { .. }))
}

#[test]
fn a_page_is_not_trusted_because_this_connection_wrote_it() {
    for repeats in [SMALL, LARGE] {
        let dir = scratch();
        let env = Env::open(&dir).unwrap();
        store(&env, repeats);
        damage(&env);
        assert!(is_damaged(get(&env)));
    }
}

/// The writer may still have the page in a buffer, but it searches the file.
#[test]
fn a_put_is_not_misled_by_a_page_that_this_connection_wrote() {
    for last in [KEY, 39] {
        let dir = scratch();
        let env = Env::open(&dir).unwrap();
        store(&env, SMALL);
        env.batch(|txn| txn.table_mut(PLAIN[0])?.put(last, if last == KEY { NEEDLE } else { b"" })).unwrap();
        damage(&env);
        assert!(is_damaged(fill(&env, KEY..KEY + 1, 2)));
    }
}

#[test]
fn a_write_gives_no_new_checksum_to_a_page_that_was_verified_a_moment_ago() {
    type Change = fn(&Env) -> Result<()>;
    let changes: [(usize, Change); 5] = [
        (SMALL, |env| fill(env, KEY - 1..KEY + 2, 2)),
        (SMALL, |env| env.batch(|txn| txn.table_mut(PLAIN[0])?.delete(KEY).map(drop))),
        (SMALL, |env| env.batch(|txn| txn.table_mut(PLAIN[0])?.retain(|key, _| key == KEY).map(drop))),
        (SMALL, append_to_the_value),
        (LARGE, append_to_the_value),
    ];
    for (case, (repeats, change)) in changes.into_iter().enumerate() {
        let dir = scratch();
        let env = Env::open(&dir).unwrap();
        store(&env, repeats);
        get(&env).unwrap();
        damage(&env);
        assert!(is_damaged(change(&env)) && is_damaged(get(&env)), "case {case}");
    }
}

fn append_to_the_value(env: &Env) -> Result<()> {
    env.batch(|txn| txn.table_mut(PLAIN[0])?.update(KEY, |old, new| new.set(&[old.unwrap(), b"!"].concat())))
}

#[test]
fn a_verification_expires_even_within_one_transaction() {
    let databases = [SMALL, LARGE].map(|repeats| {
        let dir = scratch();
        let env = Env::open(&dir).unwrap();
        store(&env, repeats);
        (env.read().unwrap(), env, dir)
    });
    let tables = databases.each_ref().map(|(txn, env, _)| {
        let table = txn.table(PLAIN[0]).unwrap();
        table.get(KEY).unwrap();
        damage(env);
        table
    });
    std::thread::sleep(Duration::from_secs(9));
    assert!(tables.iter().all(|table| is_damaged(table.get(KEY).map(drop))));
}

#[test]
fn after_a_failed_sync_every_connection_verifies_every_read() {
    let dir = scratch();
    let machine = Machine::boot(dir.path());
    let [writer, reader] = [(); 2].map(|()| machine.spawn().options().open(&dir).unwrap());
    store(&writer, SMALL);
    let txn = reader.read().unwrap();
    let table = txn.table(PLAIN[0]).unwrap();
    machine.set_faults(|call| (call == Call::Sync).then_some(Fault::Fail(EIO)));
    fill(&writer, 39..40, 2).unwrap_err();
    table.get(KEY).unwrap();
    damage(&writer);
    assert!(is_damaged(table.get(KEY).map(drop)));
}
