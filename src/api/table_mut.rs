//! Changing a table.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::codec::{Codec, Scratch};
use super::context::{Entry, decoded_at, encoded, key_range, purpose_of_values, storable, storable_pair};
use super::def::Types;
use super::table::View;
use super::{Cursor, CursorMut, Iter, Table, Unique};
use crate::error::{Error, Result};
use crate::tree::{Hit, Path, Point, Value};
use crate::txn::{Editor, Put};

/// A table of a write transaction. What it gives borrows from it, and so cannot outlive the next change.
///
/// ```
/// # use mdbx_store::{TableDef, codec::Str};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// # const USERS: TableDef<u64, Str> = TableDef::new("users");
/// let mut txn = env.write()?;
/// let mut users = txn.table_mut(USERS)?;
/// users.put(1, "Ada")?;
/// users.append(2, "Grace")?;
/// assert!(!users.insert(2, "Edsger")?);
/// assert_eq!(users.delete_range(..2)?, 1);
/// assert_eq!(users.first()?, Some((2, "Grace")));
/// txn.commit()?;
/// # Ok::<(), mdbx_store::Error>(())
/// ```
pub struct TableMut<'t, K, V, M = Unique> {
    pub(super) editor: Editor<'t>,
    /// Holds the entry that was last popped, for as long as it is lent.
    pub(super) popped: Vec<u8>,
    types: Types<K, V, M>,
}

impl<'t, K, V, M> TableMut<'t, K, V, M> {
    #[inline]
    pub(super) fn new(editor: Editor<'t>) -> Self {
        TableMut { editor, popped: Vec::new(), types: PhantomData }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn edit<T>(&mut self, work: impl FnOnce(&mut Editor<'t>) -> Result<T>) -> Result<T> {
        work(&mut self.editor).map_err(|error| self.editor.label(error))
    }

    /// The table as it is now, for code that only reads.
    #[inline]
    pub fn as_table(&self) -> Result<Table<'_, K, V, M>> {
        View::of(&self.editor).map(Table::new)
    }

    /// The same table with other codecs. This costs nothing.
    pub fn cast<K2, V2>(&mut self) -> TableMut<'_, K2, V2, M> {
        TableMut::new(self.editor.reborrow())
    }

    /// The number of entries.
    pub fn len(&self) -> u64 {
        self.editor.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Deletes all entries. It reads only the leaves that hold overflow values.
    pub fn clear(&mut self) -> Result<()> {
        self.edit(Editor::clear)
    }
}

impl<K: Codec, V: Codec, M> TableMut<'_, K, V, M> {
    #[inline]
    fn store(&mut self, key: K::In<'_>, value: V::In<'_>, mode: Put) -> Result<bool> {
        let purpose = purpose_of_values(self.editor.layout());
        self.edit(|editor| {
            storable_pair::<K, V, _>(&key, &value, purpose, |key, value| editor.put(key, value, mode))
        })
    }

    /// Sets the value of `key`. In a [`Multi`](crate::Multi) table it adds a duplicate, unless that is there.
    #[inline]
    pub fn put(&mut self, key: K::In<'_>, value: V::In<'_>) -> Result<()> {
        self.store(key, value, Put::Overwrite).map(drop)
    }

    /// Adds an entry and gives `true`, or gives `false` if the key is there. In a [`Multi`](crate::Multi)
    /// table only the same key and value give `false`. It never overwrites.
    #[inline]
    pub fn insert(&mut self, key: K::In<'_>, value: V::In<'_>) -> Result<bool> {
        self.store(key, value, Put::Insert)
    }

    /// Adds an entry that must be above all others, or fails with
    /// [`ErrorKind::OutOfOrder`](crate::ErrorKind::OutOfOrder). [`put`](Self::put) is as fast for such entries.
    #[inline]
    pub fn append(&mut self, key: K::In<'_>, value: V::In<'_>) -> Result<()> {
        self.store(key, value, Put::Append).map(drop)
    }

    /// Deletes `key` with all its values, and tells whether it was there.
    pub fn delete(&mut self, key: K::In<'_>) -> Result<bool> {
        self.edit(|editor| encoded::<K, _>(&key, |key| editor.remove_key(key)))
    }

    /// Deletes the entries in a range of keys, and gives their number. Of the leaves inside the range it
    /// reads only those that hold overflow values.
    pub fn delete_range<'k>(&mut self, range: impl RangeBounds<K::In<'k>>) -> Result<u64> {
        self.edit(|editor| key_range::<K, _>(range, |[from, to]| editor.remove_range(from, to)))
    }

    /// A new cursor that can also change the table. It is unplaced.
    pub fn cursor_mut(&mut self) -> Result<CursorMut<'_, K, V, M>> {
        Ok(CursorMut::new(self.editor.reborrow()))
    }

    /// See [`Table::get`].
    #[inline]
    pub fn get(&self, key: K::In<'_>) -> Result<Option<V::Out<'_>>> {
        self.as_table()?.get(key)
    }

    /// See [`Table::get_many`].
    pub fn get_many<'k>(&self, keys: impl IntoIterator<Item = K::In<'k>>) -> Result<Vec<Option<V::Out<'_>>>> {
        self.as_table()?.get_many(keys)
    }

    /// See [`Table::contains`].
    pub fn contains(&self, key: K::In<'_>) -> Result<bool> {
        self.as_table()?.contains(key)
    }

    /// See [`Table::first`].
    pub fn first(&self) -> Result<Option<Entry<'_, K, V>>> {
        self.as_table()?.first()
    }

    /// See [`Table::last`].
    pub fn last(&self) -> Result<Option<Entry<'_, K, V>>> {
        self.as_table()?.last()
    }

    /// See [`Table::nth`].
    pub fn nth(&self, index: u64) -> Result<Option<Entry<'_, K, V>>> {
        self.as_table()?.nth(index)
    }

    /// See [`Table::rank`].
    pub fn rank(&self, key: K::In<'_>) -> Result<u64> {
        self.as_table()?.rank(key)
    }

    /// See [`Table::count`].
    pub fn count<'k>(&self, range: impl RangeBounds<K::In<'k>>) -> Result<u64> {
        self.as_table()?.count(range)
    }

    /// See [`Table::iter`].
    pub fn iter(&self) -> Result<Iter<'_, K, V>> {
        self.as_table()?.iter()
    }

    /// See [`Table::range`].
    pub fn range<'k>(&self, range: impl RangeBounds<K::In<'k>>) -> Result<Iter<'_, K, V>> {
        self.as_table()?.range(range)
    }

    /// See [`Table::prefix`].
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Result<Iter<'_, K, V>> {
        self.as_table()?.prefix(prefix)
    }

    /// See [`Table::cursor`].
    pub fn cursor(&self) -> Result<Cursor<'_, K, V, M>> {
        self.as_table()?.cursor()
    }
}

impl<K: Codec, V: Codec> TableMut<'_, K, V, Unique> {
    /// Sets the value of `key` to `len` bytes, which start as zeros and which `fill` writes in place.
    ///
    /// If `fill` panics, the transaction is poisoned.
    ///
    /// ```
    /// # use mdbx_store::{TableDef, codec::Bytes};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # let mut txn = env.write()?;
    /// let mut frames = txn.table_mut(TableDef::<u64, Bytes>::new("frames"))?;
    /// frames.put_with(1, 4, |room| room[..2].copy_from_slice(b"hi"))?;
    /// assert_eq!(frames.get(1)?, Some(&b"hi\0\0"[..]));
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn put_with(&mut self, key: K::In<'_>, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        self.edit(|editor| storable::<K, _>(&key, |key| editor.put_with(key, len, fill)))
    }

    /// Reads, changes and writes the value of `key` with one search.
    ///
    /// `change` gets the old value, if any, and says through the [`Update`] what is to become of it. If it says
    /// nothing, fails or panics, nothing changes.
    ///
    /// ```
    /// # use mdbx_store::{TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # let mut txn = env.write()?;
    /// let mut counts = txn.table_mut(TableDef::<Str, u64>::new("counts"))?;
    /// for word in ["to", "be", "or", "not", "to", "be"] {
    ///     counts.update(word, |old, update| update.set(old.unwrap_or(0) + 1))?;
    /// }
    /// assert_eq!(counts.get("be")?, Some(2));
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn update<T>(
        &mut self,
        key: K::In<'_>,
        change: impl FnOnce(Option<V::Out<'_>>, &mut Update<V>) -> Result<T>,
    ) -> Result<T> {
        self.edit(|editor| {
            storable::<K, _>(&key, |key| {
                editor.prepare()?;
                let (tree, mut path) = (editor.tree()?, Path::default());
                let hit = tree.seek(&mut path, Point::before(key))?;
                let old = (hit == Hit::Entry)
                    .then(|| tree.value_to_update(&path).and_then(|old| decoded_at::<V>(key, old)))
                    .transpose()?;
                let mut update = Update::new(key);
                let result = change(old, &mut update)?;
                match &update.fate {
                    Fate::Set(value) => editor.put_at(&mut path, hit, key, Value::Bytes(value.as_bytes()))?,
                    Fate::Delete if hit == Hit::Entry => editor.remove_at(&mut path)?,
                    Fate::Delete | Fate::Keep => {}
                }
                Ok(result)
            })
        })
    }

    /// Like [`update`](Self::update), for a closure with an error type of its own.
    ///
    /// The closure's error is given as it is, so one from [`Update::set`] names the key, but not the path or the table.
    ///
    /// ```
    /// # use mdbx_store::{TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # let mut txn = env.write()?;
    /// let mut balances = txn.table_mut(TableDef::<Str, u64>::new("balances"))?;
    /// balances.put("ada", 5)?;
    ///
    /// let paid: Result<(), Box<dyn std::error::Error>> = balances.try_update("ada", |old, update| {
    ///     let left = old.ok_or("no such account")?.checked_sub(8).ok_or("overdrawn")?;
    ///     Ok(update.set(left)?)
    /// });
    /// assert_eq!(paid.unwrap_err().to_string(), "overdrawn");
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn try_update<T, E: From<Error>>(
        &mut self,
        key: K::In<'_>,
        change: impl FnOnce(Option<V::Out<'_>>, &mut Update<V>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.update(key, |old, update| Ok(change(old, update).inspect_err(|_| update.fate = Fate::Keep)))?
    }
}

impl<K, V, M> fmt::Debug for TableMut<'_, K, V, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableMut")
            .field("name", &self.editor.name().map(String::from_utf8_lossy))
            .field("len", &self.len())
            .finish()
    }
}

/// Takes the decision of a closure given to [`TableMut::update`]. The last call counts.
pub struct Update<V> {
    fate: Fate,
    /// For a codec's error to name.
    key: Scratch,
    types: Types<(), V, ()>,
}

#[derive(Debug)]
enum Fate {
    Keep,
    Set(Scratch),
    Delete,
}

impl<V: Codec> Update<V> {
    #[inline]
    fn new(key: &[u8]) -> Self {
        let mut update = Update { fate: Fate::Keep, key: Scratch::new(), types: PhantomData };
        update.key.push(key);
        update
    }

    /// Stores this value.
    pub fn set(&mut self, value: V::In<'_>) -> Result<()> {
        let mut bytes = Scratch::new();
        bytes.push(
            V::encode(&value, &mut Scratch::new()).map_err(|error| error.for_key(self.key.as_bytes()))?,
        );
        self.fate = Fate::Set(bytes);
        Ok(())
    }

    /// Deletes the key.
    pub fn delete(&mut self) {
        self.fate = Fate::Delete;
    }
}

impl<V> fmt::Debug for Update<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Update").field(&self.fate).finish()
    }
}
