//! mdbx-store through its public Rust interface, with checksums at their default.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use mdbx_store::codec::Bytes;
use mdbx_store::{Access, CopyOptions, Durability, Env, Multi, Options, TableDef, WriteTxn};

use super::churn_store::{Change, ChurnStore, Table};
use super::store::{Arrival, Commit, Direction, Getter, Settings, Store, locked_version};
use crate::records::Packed;

const RECORDS: TableDef<'static, Bytes, Bytes> = TableDef::main();
const SERIES: TableDef<'static, Bytes, Bytes, Multi> = TableDef::new("series");
const CHURNED: [TableDef<'static, u64, Bytes>; 2] = [TableDef::new("a"), TableDef::new("b")];

/// Keys in one `get_many`.
const GROUP: usize = 64;

pub struct Ours(Env);

impl Ours {
    #[inline]
    fn write(
        &self,
        commit: Commit,
        work: impl FnOnce(&mut WriteTxn<'_>) -> mdbx_store::Result<()>,
    ) -> Result<()> {
        if commit == Commit::Shared {
            return Ok(self.0.batch(work)?);
        }
        let mut txn = self.0.write()?;
        work(&mut txn)?;
        txn.commit()?;
        Ok(())
    }
}

impl Getter for &Ours {
    #[inline]
    fn get(&mut self, key: &[u8], see: impl FnOnce(&[u8])) -> Result<()> {
        self.0.read()?.table(RECORDS)?.get(key)?.map(see);
        Ok(())
    }
}

impl Store for Ours {
    const GETS_MANY: bool = true;
    const SORTS_LOADS: bool = true;

    fn open(dir: &Path, settings: &Settings) -> Result<Ours> {
        let durability = if settings.synced { Durability::Synced } else { Durability::Deferred };
        let mut options = Options::new().durability(durability);
        if settings.read_only {
            options = options.read_only(true);
        }
        // `churn` judges the allocator. The WAL and its checkpoint have an allowance of their own.
        if settings.no_wal || settings.churn {
            options = options.commit_log(false);
        }
        if !settings.timer {
            options = options.sync_interval(None);
        }
        if settings.no_readahead {
            options = options.access(Access::Random);
        }
        Ok(Ours(options.open(dir)?))
    }

    fn version(&self) -> String {
        locked_version("mdbx-store")
    }

    fn put_all<'a>(
        &self,
        arrival: Arrival,
        mut pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<()> {
        self.write(Commit::Own, |txn| {
            let mut table = txn.table_mut(RECORDS)?;
            match arrival {
                Arrival::Ascending => pairs.try_for_each(|(key, value)| table.append(key, value)),
                Arrival::Unordered => pairs.try_for_each(|(key, value)| table.put(key, value)),
            }
        })
    }

    fn load_all<'a>(&self, mut pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        self.write(Commit::Own, |txn| {
            let mut loader = txn.loader(RECORDS)?;
            pairs.try_for_each(|(key, value)| loader.put(key, value))?;
            loader.finish(txn).map(drop)
        })
    }

    fn put(&self, commit: Commit, key: &[u8], value: &[u8]) -> Result<()> {
        self.write(commit, |txn| txn.table_mut(RECORDS)?.put(key, value))
    }

    fn update(
        &self,
        commit: Commit,
        key: &[u8],
        buffer: &mut Vec<u8>,
        change: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let mut found = false;
        self.write(commit, |txn| {
            txn.table_mut(RECORDS)?.update(key, |old, new| {
                let Some(old) = old else { return Ok(()) };
                found = true;
                old.clone_into(buffer);
                change(buffer);
                new.set(buffer)
            })
        })?;
        ensure!(found, "a record is missing");
        Ok(())
    }

    fn delete_all(&self, keys: &Packed) -> Result<()> {
        self.write(Commit::Own, |txn| {
            let mut table = txn.table_mut(RECORDS)?;
            keys.iter().try_for_each(|key| table.delete(key).map(drop))
        })
    }

    fn getter(&self) -> Result<impl Getter> {
        Ok(self)
    }

    fn get_each(&self, keys: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        let txn = self.0.read()?;
        let table = txn.table(RECORDS)?;
        for key in keys.iter() {
            table.get(key)?.map(&mut see);
        }
        Ok(())
    }

    fn get_many(&self, keys: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        let txn = self.0.read()?;
        let (table, mut keys) = (txn.table(RECORDS)?, keys.iter());
        while keys.len() > 0 {
            table.get_many(keys.by_ref().take(GROUP))?.into_iter().flatten().for_each(&mut see);
        }
        Ok(())
    }

    fn scan(&self, direction: Direction, most: usize, mut see: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let txn = self.0.read()?;
        let table = txn.table(RECORDS)?;
        if direction == Direction::Forwards {
            for entry in table.iter()?.take(most) {
                let (key, value) = entry?;
                see(key, value);
            }
        } else {
            for entry in table.iter()?.rev().take(most) {
                let (key, value) = entry?;
                see(key, value);
            }
        }
        Ok(())
    }

    fn ranges(&self, starts: &Packed, len: usize, mut see: impl FnMut(&[u8])) -> Result<()> {
        let txn = self.0.read()?;
        let table = txn.table(RECORDS)?;
        for start in starts.iter() {
            for entry in table.range(start..)?.take(len) {
                see(entry?.1);
            }
        }
        Ok(())
    }

    fn add_points(&self, points: &Packed) -> Result<()> {
        self.write(Commit::Own, |txn| {
            let mut table = txn.table_mut(SERIES)?;
            points.split(8).try_for_each(|(series, point)| table.insert(series, point).map(drop))
        })
    }

    fn query(&self, series: &Packed, mut see: impl FnMut(&[u8])) -> Result<()> {
        let txn = self.0.read()?;
        let table = txn.table(SERIES)?;
        for key in series.iter() {
            for point in table.values(key, ..)? {
                see(point?);
            }
        }
        Ok(())
    }

    fn delete_points(&self, series: &[u8], times: Range<&[u8]>) -> Result<()> {
        self.write(Commit::Own, |txn| txn.table_mut(SERIES)?.delete_values(series, times).map(drop))
    }

    fn compact(&mut self, copy: &Path) -> Result<()> {
        self.0.read()?.copy_to(copy, CopyOptions::new().compact(true))?;
        Ok(())
    }
}

impl ChurnStore for Ours {
    fn apply(&self, changes: &[Change], filler: &[u8]) -> Result<()> {
        self.write(Commit::Own, |txn| {
            changes.iter().try_for_each(|&Change { table, key, len }| {
                let mut table = txn.table_mut(CHURNED[table as usize])?;
                match len {
                    Some(len) => table.put(key, &filler[..len]),
                    None => table.delete(key).map(drop),
                }
            })
        })
    }

    fn sync(&self) -> Result<()> {
        Ok(self.0.sync()?)
    }

    fn snapshot(&self) -> Result<impl Sized> {
        Ok(self.0.read()?)
    }

    fn lengths(&self) -> Result<BTreeMap<(Table, u64), usize>> {
        // A table that was never written is created, and dropped again with the transaction.
        let (mut txn, mut lengths) = (self.0.write()?, BTreeMap::new());
        for table in Table::ALL {
            for entry in txn.table_mut(CHURNED[table as usize])?.iter()? {
                let (key, value) = entry?;
                lengths.insert((table, key), value.len());
            }
        }
        Ok(lengths)
    }
}
