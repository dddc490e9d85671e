//! The entries next to a key.

use super::codec::Codec;
use super::context::{Entry, decoded, encoded};
use super::{Table, TableMut};
use crate::error::Result;
use crate::tree::{Cursor, Point};

impl<'t, K: Codec, V: Codec, M> Table<'t, K, V, M> {
    /// Goes to the gap that `gap` makes of the key, and takes one `step` from there.
    fn beside(
        &self,
        key: K::In<'_>,
        gap: impl FnOnce(&[u8]) -> Point<'_>,
        step: impl FnOnce(&mut Cursor<'t>) -> Result<bool>,
    ) -> Result<Option<Entry<'t, K, V>>> {
        let mut cursor = Cursor::new(self.view.tree);
        self.view.search(|| {
            encoded::<K, _>(&key, |key| cursor.seek_gap(gap(key)))?;
            step(&mut cursor)?;
            decoded::<K, V>(cursor.pair()?)
        })
    }

    /// The highest entry whose key is `key` or sorts below it.
    ///
    /// ```
    /// # use mdbx_store::TableDef;
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # let mut txn = env.write()?;
    /// let mut prices = txn.table_mut(TableDef::<u32, f64>::new("price since day"))?;
    /// prices.put(10, 1.5)?;
    /// prices.put(20, 1.75)?;
    ///
    /// assert_eq!(prices.at_or_below(19)?, Some((10, 1.5)));
    /// assert_eq!(prices.at_or_below(20)?, Some((20, 1.75)));
    /// assert_eq!(prices.below(20)?, Some((10, 1.5)));
    /// assert_eq!(prices.at_or_above(20)?, Some((20, 1.75)));
    /// assert_eq!(prices.above(20)?, None);
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn at_or_below(&self, key: K::In<'_>) -> Result<Option<Entry<'t, K, V>>> {
        self.beside(key, |key| Point::after(key), Cursor::prev)
    }

    /// The highest entry whose key sorts below `key`.
    pub fn below(&self, key: K::In<'_>) -> Result<Option<Entry<'t, K, V>>> {
        self.beside(key, |key| Point::before(key), Cursor::prev)
    }

    /// The lowest entry whose key is `key` or sorts above it.
    pub fn at_or_above(&self, key: K::In<'_>) -> Result<Option<Entry<'t, K, V>>> {
        self.beside(key, |key| Point::before(key), Cursor::next)
    }

    /// The lowest entry whose key sorts above `key`.
    pub fn above(&self, key: K::In<'_>) -> Result<Option<Entry<'t, K, V>>> {
        self.beside(key, |key| Point::after(key), Cursor::next)
    }
}

impl<K: Codec, V: Codec, M> TableMut<'_, K, V, M> {
    /// See [`Table::at_or_below`].
    pub fn at_or_below(&self, key: K::In<'_>) -> Result<Option<Entry<'_, K, V>>> {
        self.as_table()?.at_or_below(key)
    }

    /// See [`Table::below`].
    pub fn below(&self, key: K::In<'_>) -> Result<Option<Entry<'_, K, V>>> {
        self.as_table()?.below(key)
    }

    /// See [`Table::at_or_above`].
    pub fn at_or_above(&self, key: K::In<'_>) -> Result<Option<Entry<'_, K, V>>> {
        self.as_table()?.at_or_above(key)
    }

    /// See [`Table::above`].
    pub fn above(&self, key: K::In<'_>) -> Result<Option<Entry<'_, K, V>>> {
        self.as_table()?.above(key)
    }
}
