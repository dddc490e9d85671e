//! What a test database holds: a model of it, random changes to both, and reading it back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use mdbx_store::codec::Bytes;
use mdbx_store::{Env, Multi, ReadTxn, Result, TableDef, Txn, WriteTxn};

pub type Plain = TableDef<'static, u32, Bytes>;

/// The main table stores no codec names, so that even the first commit to it can be logged.
pub const PLAIN: [Plain; 3] = [Plain::main().cast(), TableDef::new("records"), TableDef::new("frames")];
pub const TAGS: TableDef<u32, u64, Multi> = TableDef::new("tags");

const KEYS: u32 = 120;
const FRAMES: usize = 2;
/// Past the other keys, so that only [`Change::Deflate`] removes it.
const BALLAST: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// This many random puts and deletes, some of them in nested transactions.
    Random(usize),
    /// This many small puts, which a WAL record can always say.
    Overwrite(usize),
    /// Replaces records that end in their own CRC-32 by others of the same length.
    Frames,
    /// Stores one value of this many bytes.
    Inflate(usize),
    Deflate,
    /// Creates every table, which no log record can say.
    Tables,
    /// Creates the named snapshot of this number, in place of any other, and then makes so many random changes.
    Name(u8, usize),
    /// Deletes that snapshot, if it exists.
    Unname(u8),
    /// Returns to that snapshot, if it exists, between two random changes.
    Restore(u8),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Content {
    pub plain: [BTreeMap<u32, Arc<[u8]>>; 3],
    pub tags: BTreeSet<(u32, u64)>,
    /// The named snapshots. Only a [`View`] reads them back.
    pub snapshots: BTreeMap<String, Arc<Content>>,
}

/// The last commit and its named snapshots, all open for reading.
pub struct View {
    pub head: ReadTxn,
    named: Vec<(String, ReadTxn)>,
}

impl View {
    /// Nobody may change the named snapshots meanwhile.
    pub fn open(env: &Env) -> Result<View> {
        let (head, mut named) = (env.read()?, Vec::new());
        for snapshot in head.snapshots()? {
            named.push((snapshot.name().to_owned(), env.read_snapshot(snapshot.name())?));
        }
        Ok(View { head, named })
    }

    pub fn content(&self) -> Result<Content> {
        let snapshots = self.named.iter().map(|(name, txn)| Ok((name.clone(), Content::read(txn)?.into())));
        Ok(Content { snapshots: snapshots.collect::<Result<_>>()?, ..Content::read(&self.head)? })
    }

    pub fn all(&self) -> impl Iterator<Item = &ReadTxn> {
        [&self.head].into_iter().chain(self.named.iter().map(|(_, txn)| txn))
    }
}

pub fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

fn some_keys(rng: &mut Rng) -> Range<u32> {
    let start = rng.u32(..KEYS);
    start..start + rng.u32(..KEYS / 4)
}

impl Content {
    pub fn read(txn: &Txn) -> Result<Content> {
        let mut content = Content::default();
        for (def, entries) in PLAIN.into_iter().zip(&mut content.plain) {
            if let Some(table) = txn.try_table(def)? {
                *entries =
                    table.iter()?.map(|entry| entry.map(|(k, v)| (k, v.into()))).collect::<Result<_>>()?;
            }
        }
        if let Some(table) = txn.try_table(TAGS)? {
            content.tags = table.iter()?.collect::<Result<_>>()?;
        }
        Ok(content)
    }

    /// Makes the same change here and in `txn`.
    pub fn apply(&mut self, txn: &mut WriteTxn<'_>, change: Change, rng: &mut Rng) -> Result<()> {
        match change {
            Change::Random(count) => (0..count).try_for_each(|_| self.change_one(txn, rng))?,
            Change::Overwrite(count) => {
                for _ in 0..count {
                    let len = rng.usize(..400);
                    self.put(txn, 0, rng.u32(..KEYS), noise(rng, len))?;
                }
            }
            Change::Frames => {
                for key in 0..6 {
                    let mut frame = noise(rng, [60, 1500, 4092][key as usize % 3]);
                    frame.extend(crc32fast::hash(&frame).to_le_bytes());
                    self.put(txn, FRAMES, key, frame)?;
                }
            }
            Change::Inflate(len) => self.put(txn, 0, BALLAST, noise(rng, len))?,
            Change::Tables => {
                PLAIN.into_iter().try_for_each(|table| txn.table_mut(table).map(drop))?;
                txn.table_mut(TAGS)?;
            }
            Change::Deflate => self.delete(txn, 0, BALLAST)?,
            Change::Name(number, count) => {
                let (name, shown) =
                    (number.to_string(), Content { snapshots: BTreeMap::new(), ..self.clone() });
                assert_eq!(
                    txn.delete_snapshot(&name)?,
                    self.snapshots.insert(name.clone(), shown.into()).is_some()
                );
                txn.create_snapshot(&name)?;
                (0..count).try_for_each(|_| self.change_one(txn, rng))?;
            }
            Change::Unname(number) => {
                let name = number.to_string();
                assert_eq!(txn.delete_snapshot(&name)?, self.snapshots.remove(&name).is_some());
            }
            Change::Restore(number) => {
                self.change_one(txn, rng)?;
                if let Some(shown) = self.snapshots.get(&number.to_string()) {
                    txn.restore_snapshot(&number.to_string())?;
                    (self.plain, self.tags) = (shown.plain.clone(), shown.tags.clone());
                }
                self.change_one(txn, rng)?;
            }
        }
        // No two commits are alike, and none is empty.
        self.put(txn, 0, KEYS * 2, noise(rng, 8))
    }

    fn put(&mut self, txn: &mut WriteTxn<'_>, table: usize, key: u32, value: Vec<u8>) -> Result<()> {
        txn.table_mut(PLAIN[table])?.put(key, &value)?;
        self.plain[table].insert(key, value.into());
        Ok(())
    }

    fn delete(&mut self, txn: &mut WriteTxn<'_>, table: usize, key: u32) -> Result<()> {
        self.plain[table].remove(&key);
        txn.table_mut(PLAIN[table])?.delete(key).map(drop)
    }

    fn change_one(&mut self, txn: &mut WriteTxn<'_>, rng: &mut Rng) -> Result<()> {
        let (table, key) = (rng.usize(..FRAMES), rng.u32(..KEYS));
        match rng.u32(..100) {
            0..60 => {
                let len = if rng.u32(..16) == 0 { rng.usize(2000..10_000) } else { rng.usize(..700) };
                self.put(txn, table, key, noise(rng, len))?;
            }
            60..74 => self.delete(txn, table, key)?,
            74..77 => {
                let keys = some_keys(rng);
                self.plain[table].retain(|key, _| !keys.contains(key));
                txn.table_mut(PLAIN[table])?.delete_range(keys)?;
            }
            77..89 => {
                let mut tags = txn.table_mut(TAGS)?;
                for _ in 0..rng.u32(..60) {
                    let (key, value) = (key % 5, rng.u64(..));
                    tags.put(key, value)?;
                    self.tags.insert((key, value));
                }
            }
            89..91 => {
                self.tags.retain(|entry| entry.0 != key % 5);
                txn.table_mut(TAGS)?.delete(key % 5)?;
            }
            91 if key % 4 == 0 => {
                self.plain[1].clear();
                txn.remove_table("records")?;
            }
            _ => {
                let (mut nested, mut inner) = (txn.nested()?, self.clone());
                (0..3).try_for_each(|_| inner.change_one(&mut nested, rng))?;
                if rng.bool() {
                    nested.commit()?;
                    *self = inner;
                }
            }
        }
        Ok(())
    }
}
