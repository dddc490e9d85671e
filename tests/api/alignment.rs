//! Values start where their table promises, wherever they are stored.

use mdbx_store::codec::Bytes;
use mdbx_store::{CopyOptions, Env, ErrorKind, Multi, Options, Result, TableDef, Txn};

use crate::fixture::{Db, assert_fails};

const ARRAYS: TableDef<Bytes, Bytes> = TableDef::new("arrays");

fn assert_aligned(txn: &Txn, align: usize, expected: u64) -> Result<()> {
    let table = txn.table(ARRAYS)?;
    assert_eq!(table.len(), expected);
    for entry in table.iter()? {
        let (key, value) = entry?;
        assert_eq!(value.as_ptr().addr() % align, 0, "under a key of {} bytes", key.len());
        assert!(value.iter().all(|&byte| byte == key[0]));
    }
    Ok(())
}

#[test]
fn alignment_holds_in_drafts_after_splits_in_large_values_and_in_copies() -> Result<()> {
    for (align, budget) in [(2, 1 << 30), (8, 1 << 30), (16, 8192), (64, 1 << 30)] {
        let db = Db::with(Options::new().write_budget(budget));
        let mut txn = db.write()?;
        let mut table = txn.table_mut(ARRAYS.align(align))?;
        for n in 0..1600 {
            let (key, len) = (vec![(n / 16) as u8; n % 16 + 1], [8, 24, 801, 4096, 9000][n % 5]);
            table.put_with(&key, len, |room| {
                assert_eq!(room.as_ptr().addr() % align, 0);
                room.fill(key[0]);
            })?;
        }
        assert_aligned(&txn, align, 1600)?;
        txn.commit()?;
        assert_aligned(&*db.read()?, align, 1600)?;
        for compact in [false, true] {
            let copy = db.dir.path().join(format!("copy-{compact}"));
            db.read()?.copy_to(&copy, CopyOptions::new().compact(compact))?;
            assert_aligned(&*Env::open(copy)?.read()?, align, 1600)?;
        }
    }
    Ok(())
}

#[test]
fn packed_duplicates_are_aligned_and_come_a_page_at_a_time() -> Result<()> {
    const POSTINGS: TableDef<Bytes, u64, Multi> = TableDef::new("postings").fixed_width().align(8);
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(POSTINGS)?;
    (0..5000).try_for_each(|id| table.put(b"odd", id))?;
    assert_fails!(table.cast::<Bytes, u32>().put(b"other", 1), ErrorKind::WrongWidth { size: 4, .. });
    assert_fails!(table.cast::<Bytes, u128>().put(b"odd", 1), ErrorKind::WrongWidth { size: 16, .. });
    txn.commit()?;

    let txn = db.read()?;
    let slices = txn.table(POSTINGS)?.packed_values(b"odd", 10..4990)?.collect::<Result<Vec<_>>>()?;
    assert!(slices.len() <= 11, "{} slices", slices.len());
    assert!(slices.iter().all(|slice| slice.width() == 8 && slice.as_bytes().as_ptr().addr() % 8 == 0));
    let ids =
        slices.iter().flat_map(|slice| slice.as_bytes().as_chunks().0).map(|id| u64::from_be_bytes(*id));
    assert!(ids.eq(10..4990));
    Ok(())
}

#[test]
fn an_alignment_that_cannot_be_kept_is_refused() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    for align in [0, 3, 128] {
        assert_fails!(txn.table_mut(ARRAYS.align(align)), ErrorKind::InvalidArgument(_));
    }
    txn.table_mut(ARRAYS.align(4))?;
    let message = assert_fails!(txn.table(ARRAYS.align(8)), ErrorKind::TableMismatch(_));
    assert!(message.ends_with("aligned to 4, not 8"), "{message}");
    Ok(())
}
