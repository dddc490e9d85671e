//! heed. In `compare` it runs on LMDB, and in `compare-heed` on mdbx-store.

use std::cmp::Ordering;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use heed::types::Bytes;
use heed::{Comparator, Database, DatabaseFlags, Env, EnvFlags, EnvOpenOptions, PutFlags, RoTxn};

use super::interface::{Interface, MAP_SIZE, Put, digest, picker};
use super::shapes::{Entry, Kind, Shape, descending, table_name};

enum Descending {}

impl Comparator for Descending {
    fn compare(a: &[u8], b: &[u8]) -> Ordering {
        descending(a, b)
    }
}

pub struct Heed {
    env: Env,
    tables: Vec<Database<Bytes, Bytes>>,
    has_duplicates: bool,
}

pub fn open_env(dir: &Path, tables: usize, flags: EnvFlags) -> Result<Env> {
    let mut options = EnvOpenOptions::new();
    if !flags.contains(EnvFlags::READ_ONLY) {
        options.map_size(MAP_SIZE);
    }
    // SAFETY: nobody else changes the files, and they need not survive a power loss.
    Ok(unsafe { options.max_dbs(tables as u32).flags(flags).open(dir) }?)
}

/// The environment keeps the comparators, so the type that is returned need not name them.
fn open_table(env: &Env, txn: &RoTxn, table: usize, kind: Kind) -> Result<Database<Bytes, Bytes>> {
    let name = table_name(table);
    if kind == Kind::Compared {
        let options = env.database_options().key_comparator::<Descending>();
        options.dup_sort_comparator::<Descending>().name(&name).open(txn)?;
    }
    env.open_database(txn, Some(&name))?.context("a table is missing")
}

impl Interface for Heed {
    type Library = ();

    fn create((): &(), dir: &Path, shape: &Shape) -> Result<Heed> {
        let env = open_env(dir, shape.tables, EnvFlags::NO_SYNC)?;
        let flags = match shape.kind {
            Kind::Unique => DatabaseFlags::empty(),
            Kind::Duplicates => DatabaseFlags::DUP_SORT | DatabaseFlags::DUP_FIXED,
            Kind::Compared => DatabaseFlags::DUP_SORT,
        };
        let (mut txn, mut tables) = (env.write_txn()?, Vec::new());
        for table in 0..shape.tables {
            env.database_options().name(&table_name(table)).flags(flags).create(&mut txn)?;
            tables.push(open_table(&env, &txn, table, shape.kind)?);
        }
        txn.commit()?;
        Ok(Heed { env, tables, has_duplicates: shape.kind != Kind::Unique })
    }

    fn open_and_get((): &(), dir: &Path, shape: &Shape, entry: &Entry) -> Result<u64> {
        let env = open_env(dir, 1, EnvFlags::READ_ONLY)?;
        let txn = env.read_txn()?;
        let value = open_table(&env, &txn, entry.table, shape.kind)?.get(&txn, &entry.key)?;
        value.map(digest).context("a key is missing")
    }

    fn put(&self, how: Put, entries: &[Entry]) -> Result<()> {
        let mut txn = self.env.write_txn()?;
        let append = if self.has_duplicates { PutFlags::APPEND_DUP } else { PutFlags::APPEND };
        for Entry { table, key, value } in entries {
            let table = self.tables[*table];
            match how {
                Put::Plain => table.put(&mut txn, key, value)?,
                Put::Append => table.put_with_flags(&mut txn, append, key, value)?,
                Put::AfterSeek => {
                    table.get_greater_than_or_equal_to(&txn, key)?;
                    table.put(&mut txn, key, value)?;
                }
            }
        }
        Ok(txn.commit()?)
    }

    fn get(&self, entries: &[Entry]) -> Result<u64> {
        let txn = self.env.read_txn()?;
        let get = |entry: &Entry| self.tables[entry.table].get(&txn, &entry.key);
        entries.iter().map(|entry| get(entry)?.map(digest).context("a key is missing")).sum()
    }

    fn seek(&self, entries: &[Entry]) -> Result<u64> {
        let txn = self.env.read_txn()?;
        let seek = |entry: &Entry| self.tables[entry.table].get_greater_than_or_equal_to(&txn, &entry.key);
        entries.iter().map(|entry| Ok(digest(seek(entry)?.context("a key is missing")?.1))).sum()
    }

    fn scan(&self, mut see: impl FnMut(usize, &[u8], &[u8])) -> Result<()> {
        let txn = self.env.read_txn()?;
        for (index, table) in self.tables.iter().enumerate() {
            for entry in table.iter(&txn)? {
                let (key, value) = entry?;
                see(index, key, value);
            }
        }
        Ok(())
    }

    fn delete(&self, entries: &[Entry]) -> Result<()> {
        let mut txn = self.env.write_txn()?;
        for Entry { table, key, value } in entries {
            ensure!(self.tables[*table].delete_one_duplicate(&mut txn, key, value)?, "an entry is missing");
        }
        Ok(txn.commit()?)
    }

    fn delete_by_cursor(&self) -> Result<()> {
        let (mut txn, mut picks) = (self.env.write_txn()?, picker(self.has_duplicates));
        for table in &self.tables {
            let mut entries = table.iter_mut(&mut txn)?;
            while let Some((key, value)) = entries.next().transpose()? {
                if picks(key, value) {
                    // SAFETY: the entry's bytes are not used again.
                    unsafe { entries.del_current() }?;
                }
            }
        }
        Ok(txn.commit()?)
    }
}
