//! The memory that calls allocate, and what they do when it is refused.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use mdbx_store::{Durability, Options, TableDef, codec::Str};

use crate::client::*;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });
thread_local!(static LARGEST_ALLOWED: Cell<usize> = const { Cell::new(usize::MAX) });

struct Counting;

// SAFETY: it refuses a call, or hands it on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        if layout.size() > LARGEST_ALLOWED.get() {
            return std::ptr::null_mut();
        }
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn reads_allocate_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    env.fill(0..5000).unwrap();
    let txn = env.write();
    let named = txn.open(Some(c"named"), MDB_CREATE | MDB_DUPSORT).unwrap();
    txn.put(named, b"key", b"value", 0).unwrap();
    txn.commit().unwrap();

    let gets = || {
        let txn = env.read();
        assert_eq!(txn.get(MAIN, &77u32.to_be_bytes()), Ok(&[7; 100][..]));
        assert_eq!(txn.get(MAIN, b"absent"), Err(MDB_NOTFOUND));
        txn.renew().unwrap();
        assert_eq!(txn.get(named, b"key"), Ok(&b"value"[..]));
    };
    assert!(allocations(gets) > 0, "the first transaction of a thread is made");
    assert_eq!(allocations(gets), 0);

    let txn = env.read();
    let cursor = txn.cursor(MAIN);
    assert_eq!(
        allocations(|| assert_eq!(std::iter::from_fn(|| cursor.step(MDB_NEXT).ok()).count(), 5001)),
        0
    );
}

#[test]
fn a_commit_allocates_no_more_than_through_the_rust_api() {
    let dir = tempfile::tempdir().unwrap();
    let (c, rust) = (dir.path().join("c"), dir.path().join("rust"));
    std::fs::create_dir(&c).unwrap();
    let env = Env::open(&c);
    let through_c = || {
        let txn = env.write();
        let cursor = txn.cursor(MAIN);
        cursor.put(b"key", b"old", 0).and_then(|()| cursor.step(MDB_FIRST)).unwrap();
        cursor.put(b"key", b"new", MDB_CURRENT).unwrap();
        drop(cursor);
        txn.commit().unwrap();
    };
    let engine = Options::new().durability(Durability::Deferred).sync_interval(None).open(rust).unwrap();
    let through_rust = || {
        let mut txn = engine.write().unwrap();
        txn.table_mut(TableDef::<Str, Str>::main()).unwrap().put("key", "new").unwrap();
        txn.commit().unwrap();
    };
    // The first round makes the WAL.
    let counted =
        |commit: &dyn Fn()| [50, 20].map(|count| allocations(|| (0..count).for_each(|_| commit())))[1];
    let (c, rust) = (counted(&through_c), counted(&through_rust));
    assert!(c <= rust, "{c} against {rust}");
}

const TABLES: u32 = 3000;

/// Runs `work` while this thread is refused any block that could list [`TABLES`] open tables.
fn short_of_memory<T>(work: impl FnOnce() -> T) -> T {
    LARGEST_ALLOWED.set(1 << 20);
    let result = work();
    LARGEST_ALLOWED.set(usize::MAX);
    result
}

fn create_numbered(txn: &Transaction<'_>, number: u32) -> Outcome<MDB_dbi> {
    txn.open(Some(&std::ffi::CString::new(format!("t{number}")).unwrap()), MDB_CREATE)
}

#[test]
fn a_transaction_closes_idle_tables_to_stay_within_its_budget() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::with_tables(dir.path(), 512 << 10, TABLES);
    let txn = env.write();
    let (tables, held) = short_of_memory(|| {
        let tables = Vec::from_iter((0..TABLES).map(|number| create_numbered(&txn, number).unwrap()));
        let held = txn.cursor(tables[1000]);
        [b"b", b"a"].iter().for_each(|key| held.put(*key, b"", 0).unwrap());
        tables.iter().for_each(|&dbi| txn.put(dbi, b"key", &dbi.to_be_bytes(), 0).unwrap());
        let child = txn.nested(0).unwrap();
        tables.iter().for_each(|&dbi| child.delete(dbi, b"key").unwrap());
        (tables, held)
    });
    held.delete().unwrap();
    assert_eq!(held.step(MDB_NEXT).unwrap().0, b"b");
    drop(held);
    txn.commit().unwrap();
    let txn = env.read();
    tables.iter().for_each(|&dbi| assert_eq!(txn.get(dbi, b"key"), Ok(&dbi.to_be_bytes()[..])));
    assert_eq!(txn.keys(tables[1000]), ["b", "key"]);
    assert_sound(dir.path());
}

#[test]
fn a_table_that_there_is_no_memory_for_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::with_tables(dir.path(), 1 << 30, TABLES);
    let txn = env.write();
    let refusal = short_of_memory(|| (0..TABLES).find_map(|number| create_numbered(&txn, number).err()));
    assert_eq!(refusal, Some(libc::ENOMEM));
    txn.commit().unwrap();
    assert_sound(dir.path());
}
