//! Nested transactions. The model tests mix them with everything else.

use mdbx_store::{Durability, ErrorKind, Field, Options, Result, WriteTxn};

use crate::fixture::{BLOBS, Db, NUMBERS, assert_fails, numbers};

#[test]
fn an_abort_deep_inside_undoes_all_below_it_and_nothing_above() -> Result<()> {
    fn descend(parent: &mut WriteTxn, level: u64) -> Result<()> {
        let mut txn = parent.nested()?;
        txn.table_mut(NUMBERS)?.put(level, level)?;
        if level < 500 {
            descend(&mut txn, level + 1)?;
        }
        if level == 300 { Ok(()) } else { txn.commit() }
    }
    for budget in [0, 1 << 30] {
        let db = Db::with(Options::new().write_budget(budget));
        let mut txn = db.write()?;
        descend(&mut txn, 0)?;
        txn.commit()?;
        assert_eq!(numbers(&*db.read()?)?, (0..300).collect::<Vec<_>>());
        db.assert_sound();
    }
    Ok(())
}

#[test]
fn nesting_past_the_limit_is_refused() -> Result<()> {
    let db = Db::new();
    let (limit, mut outermost) = (db.limits().max_nesting(), db.write()?);
    // Recursion this deep would overflow the stack, so each level is leaked.
    let mut txn: &mut WriteTxn = Box::leak(Box::new(outermost.nested()?));
    for _ in 1..limit {
        txn = Box::leak(Box::new(txn.nested()?));
    }
    assert_fails!(txn.nested(), ErrorKind::TooLarge { field: Field::Nesting, size, .. } if *size == limit as u64 + 1);
    assert!(txn.table_mut(NUMBERS)?.insert(1, 1)?);
    Ok(())
}

#[test]
fn aborted_children_give_back_the_pages_they_flushed() -> Result<()> {
    let db = Db::with(Options::new().write_budget(16 << 10));
    let mut txn = db.write()?;
    (0..100).try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &[1; 3000]))?;
    for _ in 0..30 {
        let mut child = txn.nested()?;
        (0..100).try_for_each(|key| child.table_mut(BLOBS)?.put(key, &[2; 3000]))?;
    }
    txn.commit()?;
    assert!(
        db.read()?.table(BLOBS)?.iter()?.map(Result::unwrap).eq((0..100).map(|key| (key, &[1; 3000][..])))
    );
    assert!(db.info()?.pages() < 400, "{} pages", db.info()?.pages());
    db.assert_sound();
    Ok(())
}

#[test]
fn a_child_can_ask_for_a_sync_but_not_waive_one() -> Result<()> {
    let db = Db::with(Options::new().sync_interval(None));
    for (outer, inner) in
        [(Durability::Deferred, Durability::Synced), (Durability::Synced, Durability::Deferred)]
    {
        let mut txn = db.write()?;
        txn.set_durability(outer);
        let (id, mut child) = (txn.id(), txn.nested()?);
        child.set_durability(inner);
        child.table_mut(NUMBERS)?.put(id, id)?;
        child.commit()?;
        txn.commit()?;
        assert_eq!(db.info()?.durable_id(), id);
    }
    Ok(())
}
