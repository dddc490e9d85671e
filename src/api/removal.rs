//! Deleting entries by their place or their content. Each call decodes before it deletes, so that a codec's
//! error changes nothing.

use super::TableMut;
use super::codec::Codec;
use super::context::{Entry, decoded};
use crate::error::Result;
use crate::tree::{Cursor, Pair, Position};

impl<K: Codec, V: Codec, M> TableMut<'_, K, V, M> {
    /// Deletes the lowest entry, and lends a copy of it until the next call.
    ///
    /// ```
    /// # use mdbx_store::{TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # let mut txn = env.write()?;
    /// let mut jobs = txn.table_mut(TableDef::<u64, Str>::new("jobs"))?;
    /// jobs.put(1, "wash")?;
    /// jobs.put(2, "dry")?;
    ///
    /// assert_eq!(jobs.pop_first()?, Some((1, "wash")));
    /// assert_eq!(jobs.pop_last()?, Some((2, "dry")));
    /// assert_eq!(jobs.pop_first()?, None);
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn pop_first(&mut self) -> Result<Option<Entry<'_, K, V>>> {
        self.pop(|cursor| cursor.first())
    }

    /// Deletes the highest entry, and lends a copy of it until the next call.
    pub fn pop_last(&mut self) -> Result<Option<Entry<'_, K, V>>> {
        self.pop(|cursor| cursor.last())
    }

    fn pop(
        &mut self,
        go: impl FnOnce(&mut Cursor<'_, &mut Position>) -> Result<bool>,
    ) -> Result<Option<Entry<'_, K, V>>> {
        let (editor, popped, mut position) = (&mut self.editor, &mut self.popped, Position::default());
        let align = 1 << editor.layout().align_shift;
        let entry = editor.tree().and_then(|tree| {
            let mut cursor = Cursor::resume(tree, &mut position)?;
            go(&mut cursor)?;
            decoded::<K, V>(cursor.pair()?.map(|pair| copy_aligned(pair, align, popped)))
        });
        entry
            .and_then(|entry| editor.remove_current(&mut position).map(|_| entry))
            .map_err(|error| editor.label(error))
    }

    /// Deletes the entries for which `keep` gives `false`, and gives their number.
    ///
    /// `keep` sees every entry, in order, before any is deleted. If it panics or a codec fails, nothing changes.
    ///
    /// ```
    /// # use mdbx_store::{TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # let mut txn = env.write()?;
    /// let mut stock = txn.table_mut(TableDef::<Str, u32>::new("stock"))?;
    /// stock.put("apples", 3)?;
    /// stock.put("pears", 0)?;
    ///
    /// assert_eq!(stock.retain(|_, left| left > 0)?, 1);
    /// assert_eq!(stock.get("pears")?, None);
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn retain(&mut self, mut keep: impl FnMut(K::Out<'_>, V::Out<'_>) -> bool) -> Result<u64> {
        let mut doomed = Ranks::default();
        for (rank, entry) in (0..).zip(self.iter()?) {
            let (key, value) = entry?;
            if !keep(key, value) {
                doomed.push(rank);
            }
        }
        self.edit(|editor| {
            let (mut position, mut passed, mut deleted) = (Position::default(), 0, 0);
            for rank in doomed.iter() {
                let mut cursor = Cursor::resume(editor.tree()?, &mut position)?;
                (passed..=rank).try_for_each(|_| cursor.next().map(drop))?;
                passed = rank + 1;
                deleted += u64::from(editor.remove_current(&mut position)?);
            }
            Ok(deleted)
        })
    }
}

/// Copies an entry so that its value keeps the alignment that the table promises.
fn copy_aligned<'b>((key, value): Pair<'_>, align: usize, buffer: &'b mut Vec<u8>) -> Pair<'b> {
    buffer.clear();
    buffer.reserve(align + value.len() + key.len());
    let start = buffer.as_ptr().addr().wrapping_neg() % align;
    buffer.resize(start, 0);
    buffer.extend_from_slice(value);
    buffer.extend_from_slice(key);
    let (value, key) = buffer[start..].split_at(value.len());
    (key, value)
}

/// A set of places in a table, a bit for each.
#[derive(Default)]
struct Ranks(Vec<u64>);

impl Ranks {
    /// Adds a rank above all others.
    fn push(&mut self, rank: u64) {
        let word = (rank / 64) as usize;
        debug_assert!(word + 1 >= self.0.len());
        self.0.resize(word + 1, 0);
        self.0[word] |= 1 << (rank % 64);
    }

    fn iter(&self) -> impl Iterator<Item = u64> {
        (0..self.0.len() as u64 * 64).filter(|rank| self.0[(rank / 64) as usize] >> (rank % 64) & 1 == 1)
    }
}
