//! The typed API, with bytes for keys and values. `codecs` has the other codecs.

use std::marker::PhantomData;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mdbx_store::codec::Bytes;
use mdbx_store::{Durability, Env, Multi, Options, Order, TableDef, TableMut, Unique};

use super::interface::{Interface, Put, digest, picker};
use super::shapes::{Entry, Kind, Shape, descending, table_name};

/// What differs between tables with and without duplicates.
pub trait Flavour: mdbx_store::Kind + Sized {
    fn define(name: &str, kind: Kind) -> TableDef<'_, Bytes, Bytes, Self>;

    fn delete(table: &mut TableMut<'_, Bytes, Bytes, Self>, entry: &Entry) -> mdbx_store::Result<bool>;
}

impl Flavour for Unique {
    fn define(name: &str, _: Kind) -> TableDef<'_, Bytes, Bytes> {
        TableDef::new(name)
    }

    fn delete(table: &mut TableMut<'_, Bytes, Bytes>, entry: &Entry) -> mdbx_store::Result<bool> {
        table.delete(&entry.key)
    }
}

impl Flavour for Multi {
    fn define(name: &str, kind: Kind) -> TableDef<'_, Bytes, Bytes, Multi> {
        const DESCENDING: Order = Order::custom("descending", &descending);
        match kind {
            Kind::Compared => TableDef::new(name).key_order(DESCENDING).value_order(DESCENDING),
            _ => TableDef::new(name).fixed_width(),
        }
    }

    fn delete(table: &mut TableMut<'_, Bytes, Bytes, Multi>, entry: &Entry) -> mdbx_store::Result<bool> {
        table.delete_value(&entry.key, &entry.value)
    }
}

pub struct Typed<M> {
    env: Env,
    names: Vec<String>,
    kind: Kind,
    flavour: PhantomData<M>,
}

pub fn open_deferred(dir: &Path) -> Result<Env> {
    Ok(Options::new().durability(Durability::Deferred).open(dir)?)
}

/// Splits `entries` where the table changes, since a program looks a table up once for such a run.
fn runs(entries: &[Entry]) -> impl Iterator<Item = &[Entry]> {
    entries.chunk_by(|a, b| a.table == b.table)
}

impl<M: Flavour> Typed<M> {
    fn def(&self, table: usize) -> TableDef<'_, Bytes, Bytes, M> {
        M::define(&self.names[table], self.kind)
    }
}

impl<M: Flavour> Interface for Typed<M> {
    type Library = ();

    fn create((): &(), dir: &Path, shape: &Shape) -> Result<Self> {
        let names = (0..shape.tables).map(table_name).collect();
        let this = Typed { env: open_deferred(dir)?, names, kind: shape.kind, flavour: PhantomData };
        let mut txn = this.env.write()?;
        (0..shape.tables).try_for_each(|table| txn.table_mut(this.def(table)).map(drop))?;
        txn.commit()?;
        Ok(this)
    }

    fn open_and_get((): &(), dir: &Path, shape: &Shape, entry: &Entry) -> Result<u64> {
        let txn = Options::new().read_only(true).open(dir)?.read()?;
        let value = txn.table(M::define(&table_name(entry.table), shape.kind))?.get(&entry.key)?;
        value.map(digest).context("a key is missing")
    }

    fn put(&self, how: Put, entries: &[Entry]) -> Result<()> {
        let mut txn = self.env.write()?;
        for run in runs(entries) {
            let mut table = txn.table_mut(self.def(run[0].table))?;
            match how {
                Put::Plain => run.iter().try_for_each(|entry| table.put(&entry.key, &entry.value))?,
                Put::Append => run.iter().try_for_each(|entry| table.append(&entry.key, &entry.value))?,
                Put::AfterSeek => {
                    let mut cursor = table.cursor_mut()?;
                    for entry in run {
                        cursor.seek_exact(&entry.key)?;
                        cursor.put(&entry.key, &entry.value)?;
                    }
                }
            }
        }
        Ok(txn.commit()?)
    }

    fn get(&self, entries: &[Entry]) -> Result<u64> {
        let (txn, mut sum) = (self.env.read()?, 0);
        for run in runs(entries) {
            let table = txn.table(self.def(run[0].table))?;
            for entry in run {
                sum += digest(table.get(&entry.key)?.context("a key is missing")?);
            }
        }
        Ok(sum)
    }

    fn seek(&self, entries: &[Entry]) -> Result<u64> {
        let (txn, mut sum) = (self.env.read()?, 0);
        for run in runs(entries) {
            let table = txn.table(self.def(run[0].table))?;
            for entry in run {
                sum += digest(table.cursor()?.seek(&entry.key)?.context("a key is missing")?.1);
            }
        }
        Ok(sum)
    }

    fn scan(&self, mut see: impl FnMut(usize, &[u8], &[u8])) -> Result<()> {
        let txn = self.env.read()?;
        for table in 0..self.names.len() {
            for entry in txn.table(self.def(table))?.iter()? {
                let (key, value) = entry?;
                see(table, key, value);
            }
        }
        Ok(())
    }

    fn delete(&self, entries: &[Entry]) -> Result<()> {
        let mut txn = self.env.write()?;
        for run in runs(entries) {
            let mut table = txn.table_mut(self.def(run[0].table))?;
            for entry in run {
                ensure!(M::delete(&mut table, entry)?, "an entry is missing");
            }
        }
        Ok(txn.commit()?)
    }

    fn delete_by_cursor(&self) -> Result<()> {
        let (mut txn, mut picks) = (self.env.write()?, picker(self.kind != Kind::Unique));
        for table in 0..self.names.len() {
            let mut table = txn.table_mut(self.def(table))?;
            let mut cursor = table.cursor_mut()?;
            while let Some((key, value)) = cursor.next()? {
                if picks(key, value) {
                    cursor.delete()?;
                }
            }
        }
        Ok(txn.commit()?)
    }
}
