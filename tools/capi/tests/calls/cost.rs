use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use mdbx_store::{Durability, Options, TableDef, codec::Str};

use crate::client::*;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it hands every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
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
    let counted = |commit: &dyn Fn()| [(); 2].map(|()| allocations(|| (0..20).for_each(|_| commit())))[1];
    let (c, rust) = (counted(&through_c), counted(&through_rust));
    assert!(c <= rust, "{c} against {rust}");
}
