//! Account storage as sorted duplicates: each account's slots, updated by seek, delete and insert, with a
//! secondary index kept in step.

use std::collections::BTreeMap;

use mdbx_store::codec::Prefix;
use mdbx_store::{Env, Multi, Result, TableDef, TableMut, Txn};

type Address = [u8; 20];
/// A slot's number, then its amount. The duplicates of an account sort by slot.
type Slot = (u32, u64);
/// An amount, then who holds it in which slot.
type Holding = (u64, Address, u32);

const STORAGE: TableDef<Address, Slot, Multi> = TableDef::new("storage").fixed_width();
const BY_AMOUNT: TableDef<Holding, ()> = TableDef::new("by amount");

struct Ledger<'t> {
    storage: TableMut<'t, Address, Slot, Multi>,
    by_amount: TableMut<'t, Holding, ()>,
}

impl Ledger<'_> {
    /// An amount of zero clears the slot.
    fn set(&mut self, account: &Address, slot: u32, amount: u64) -> Result<()> {
        let mut cursor = self.storage.cursor_mut()?;
        if let Some((_, (_, old))) = cursor.seek_value(account, Prefix::<Slot>::new().part(slot)?)? {
            cursor.delete()?;
            self.by_amount.delete((old, account, slot))?;
        }
        if amount > 0 {
            cursor.put(account, (slot, amount))?;
            self.by_amount.put((amount, account, slot), ())?;
        }
        Ok(())
    }
}

/// Both tables must say what a plain map of the same updates says.
fn audit(txn: &Txn, expected: &BTreeMap<(Address, u32), u64>) -> Result<()> {
    let (storage, by_amount) = (txn.table(STORAGE)?, txn.table(BY_AMOUNT)?);
    for ((account, slot), &amount) in expected {
        assert!(storage.contains_value(account, (*slot, amount))?);
        assert!(by_amount.contains((amount, account, *slot))?);
    }
    assert_eq!([storage.len(), by_amount.len()], [expected.len() as u64; 2]);
    Ok(())
}

fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = Env::open(&dir)?;
    let mut expected = BTreeMap::new();
    for block in 0..20u64 {
        let mut txn = env.write()?;
        let mut split = txn.split();
        let mut ledger =
            Ledger { storage: split.table_mut(STORAGE)?, by_amount: split.table_mut(BY_AMOUNT)? };
        for update in block * 1000..(block + 1) * 1000 {
            let (account, slot) = ([(update % 7) as u8; 20], (update % 601) as u32);
            let amount = (update * 7919 % 10_007).saturating_sub(2000);
            ledger.set(&account, slot, amount)?;
            expected.insert((account, slot), amount);
        }
        drop(split);
        expected.retain(|_, amount| *amount > 0);
        audit(&txn, &expected)?;
        txn.commit()?;
    }

    let txn = env.read()?;
    audit(&txn, &expected)?;
    println!("account 03 uses {} slots", txn.table(STORAGE)?.count_values(&[3; 20], ..)?);
    for holding in txn.table(BY_AMOUNT)?.iter()?.rev().take(3) {
        let ((amount, account, slot), ()) = holding?;
        println!("account {:02x} holds {amount} in slot {slot}", account[0]);
    }
    Ok(())
}
