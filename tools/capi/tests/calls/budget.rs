//! A call that takes a transaction past its write budget leaves the cursors of other tables in their places.

use crate::client::*;

const PAGE: usize = 4096;
const BUDGET: usize = 1 << 20;

/// Commits a table of two levels.
fn table(env: &Env, name: &std::ffi::CStr) -> MDB_dbi {
    let txn = env.write();
    let dbi = txn.open(Some(name), MDB_CREATE).unwrap();
    (0..200u8).for_each(|byte| txn.put(dbi, &[byte], &[byte; 100], 0).unwrap());
    txn.commit().map(|()| dbi).unwrap()
}

/// Runs `work` with room for so many more pages, while a cursor is on a changed page of another table.
fn near_the_budget(env: &Env, pages_left: usize, work: impl FnOnce(&Transaction<'_>)) {
    let other = table(env, c"other");
    let txn = env.write();
    // The root and a leaf are copied too.
    txn.reserve(other, &[5], BUDGET - (2 + pages_left) * PAGE).unwrap();
    let bystander = txn.cursor(other);
    bystander.step(MDB_FIRST).unwrap();
    work(&txn);
    assert_eq!(bystander.step(MDB_NEXT), Ok((&[1][..], &[1; 100][..])));
}

#[test]
fn deleting_adjacent_entries_moves_no_other_cursor() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::with_budget(dir.path(), BUDGET);
    let (shrinking, reader) = (table(&env, c"shrinking"), env.read());
    let page_of = |byte: u8| reader.get(shrinking, &[byte]).unwrap().as_ptr().addr() / PAGE;
    let second_leaf = (0..200).find(|&byte| page_of(byte) != page_of(0)).unwrap();
    near_the_budget(&env, 2, |txn| {
        // The last delete that takes effect at once is the first in the second leaf.
        let cursor = txn.cursor(shrinking);
        cursor.seek(MDB_SET, &[second_leaf - 2]).unwrap();
        (0..10).for_each(|_| cursor.delete().unwrap());
        assert_eq!(txn.get(shrinking, &[second_leaf + 7]), Err(MDB_NOTFOUND));
        assert_eq!(cursor.step(MDB_NEXT).unwrap().0, [second_leaf + 8]);
    });
}

#[test]
fn creating_a_table_moves_no_other_cursor() {
    let dir = tempfile::tempdir().unwrap();
    near_the_budget(&Env::with_budget(dir.path(), BUDGET), 0, |txn| {
        _ = txn.open(Some(c"new"), MDB_CREATE).unwrap()
    });
}

#[test]
fn a_budget_in_the_environment_must_be_a_number() {
    let dir = tempfile::tempdir().unwrap();
    if let Ok(text) = std::env::var("MDBX_WRITE_BUDGET") {
        let expected = (text == "64MiB").then_some(libc::EINVAL);
        return assert_eq!(Env::open_with(dir.path(), MDB_NOSYNC, 1 << 20).err(), expected);
    }
    for text in ["64MiB", "1048576", ""] {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            again.arg("a_budget_in_the_environment").env("MDBX_WRITE_BUDGET", text).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{text}: {output:?}");
    }
}
