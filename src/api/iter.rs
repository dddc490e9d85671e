//! Iterators over entries, keys and duplicates. Each ends after an error from the file.

use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;

use super::codec::{Bytes, Codec};
use super::context::{Context, Entry, decoded, decoded_at};
use super::def::Types;
use crate::error::{Error, Result};
use crate::os::saturate;
use crate::page::DuplicateBlock;
use crate::tree::{Cursor, Pair, Range};

/// The entries of a table or of a range, from either end.
///
/// `skip`, `nth` and `count` take logarithmic time, and decode nothing that they pass over.
#[must_use]
pub struct Iter<'t, K, V> {
    range: Range<'t>,
    context: Context<'t>,
    types: Types<K, V, ()>,
}

impl<'t, K: Codec, V: Codec> Iter<'t, K, V> {
    #[inline]
    pub(super) fn new(range: Range<'t>, context: Context<'t>) -> Self {
        Iter { range, context, types: PhantomData }
    }

    /// Gives the keys alone. No value is decoded, and no overflow value is read or verified.
    ///
    /// In a [`Multi`](crate::Multi) table a key comes once for each of its duplicates.
    /// [`Cursor::next_key`](crate::Cursor::next_key) visits each key once.
    ///
    /// ```
    /// # use mdbx_store::{Result, TableDef, codec::{Bytes, Str}};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # let mut txn = env.write()?;
    /// let mut files = txn.table_mut(TableDef::<Str, Bytes>::new("files"))?;
    /// files.put("film/1", &vec![0; 1 << 20])?;
    /// files.put("note/1", b"hello")?;
    /// assert_eq!(files.prefix("film/")?.keys().collect::<Result<Vec<_>>>()?, ["film/1"]);
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn keys(self) -> Keys<'t, K> {
        Keys(Iter::new(self.range, self.context))
    }

    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        self.range.end();
        self.context.label(error)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn item(&mut self, pair: Result<Option<Pair<'t>>>) -> Option<Result<Entry<'t, K, V>>> {
        match pair {
            Ok(pair) => self.context.run(|| decoded::<K, V>(pair)).transpose(),
            Err(error) => Some(Err(self.fail(error))),
        }
    }
}

impl<'t, K: Codec, V: Codec> Iterator for Iter<'t, K, V> {
    type Item = Result<Entry<'t, K, V>>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self) -> Option<Self::Item> {
        let pair = self.range.next();
        self.item(pair)
    }

    fn nth(&mut self, n: usize) -> Option<Self::Item> {
        let skipped = if n > 0 { self.range.skip(n as u64) } else { Ok(()) };
        let pair = skipped.and_then(|()| self.range.next());
        self.item(pair)
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }

    fn count(mut self) -> usize {
        match self.range.len() {
            Ok(len) => saturate(len),
            // A number cannot tell of damage, so this is what a loop would meet: some entries and an error.
            Err(_) => self.keys().fold(0, |count, _| count + 1),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        // An error may end it early.
        (0, self.range.known_len().and_then(|len| len.try_into().ok()))
    }
}

impl<K: Codec, V: Codec> DoubleEndedIterator for Iter<'_, K, V> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_back(&mut self) -> Option<Self::Item> {
        let pair = self.range.next_back();
        self.item(pair)
    }

    fn nth_back(&mut self, n: usize) -> Option<Self::Item> {
        let skipped = if n > 0 { self.range.skip_back(n as u64) } else { Ok(()) };
        let pair = skipped.and_then(|()| self.range.next_back());
        self.item(pair)
    }
}

impl<K: Codec, V: Codec> FusedIterator for Iter<'_, K, V> {}

impl<K, V> Clone for Iter<'_, K, V> {
    fn clone(&self) -> Self {
        Iter { range: self.range.clone(), ..*self }
    }
}

impl<K, V> fmt::Debug for Iter<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

/// The keys of a table or of a range, from either end; see [`Iter::keys`].
#[must_use]
pub struct Keys<'t, K>(Iter<'t, K, Bytes>);

impl<'t, K: Codec> Keys<'t, K> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn step(&mut self, forwards: bool, skipped: Result<()>) -> Option<Result<K::Out<'t>>> {
        match skipped.and_then(|()| self.0.range.take(forwards, Cursor::nearby_key)) {
            Ok(key) => key.map(|key| self.0.context.run(|| decoded_at::<K>(key, key))),
            Err(error) => Some(Err(self.0.fail(error))),
        }
    }
}

impl<'t, K: Codec> Iterator for Keys<'t, K> {
    type Item = Result<K::Out<'t>>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self) -> Option<Self::Item> {
        self.step(true, Ok(()))
    }

    fn nth(&mut self, n: usize) -> Option<Self::Item> {
        let skipped = self.0.range.skip(n as u64);
        self.step(true, skipped)
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }

    fn count(self) -> usize {
        self.0.count()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<K: Codec> DoubleEndedIterator for Keys<'_, K> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.step(false, Ok(()))
    }

    fn nth_back(&mut self, n: usize) -> Option<Self::Item> {
        let skipped = self.0.range.skip_back(n as u64);
        self.step(false, skipped)
    }
}

impl<K: Codec> FusedIterator for Keys<'_, K> {}

impl<K> Clone for Keys<'_, K> {
    fn clone(&self) -> Self {
        Keys(self.0.clone())
    }
}

impl<K> fmt::Debug for Keys<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").finish_non_exhaustive()
    }
}

/// The duplicates of one key, from either end.
#[must_use]
pub struct Values<'t, V>(pub(super) Iter<'t, Bytes, V>);

impl<'t, V: Codec> Iterator for Values<'t, V> {
    type Item = Result<V::Out<'t>>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.next()?.map(|(_, value)| value))
    }

    fn nth(&mut self, n: usize) -> Option<Self::Item> {
        Some(self.0.nth(n)?.map(|(_, value)| value))
    }

    fn count(self) -> usize {
        self.0.count()
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<V: Codec> DoubleEndedIterator for Values<'_, V> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_back(&mut self) -> Option<Self::Item> {
        Some(self.0.next_back()?.map(|(_, value)| value))
    }

    fn nth_back(&mut self, n: usize) -> Option<Self::Item> {
        Some(self.0.nth_back(n)?.map(|(_, value)| value))
    }
}

impl<V: Codec> FusedIterator for Values<'_, V> {}

impl<V> Clone for Values<'_, V> {
    fn clone(&self) -> Self {
        Values(self.0.clone())
    }
}

impl<V> fmt::Debug for Values<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Values").finish_non_exhaustive()
    }
}

/// Encoded duplicates of one width, side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packed<'t> {
    bytes: &'t [u8],
    width: usize,
}

impl<'t> Packed<'t> {
    /// All their bytes.
    pub fn as_bytes(&self) -> &'t [u8] {
        self.bytes
    }

    /// The bytes of each.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Their number, which is at least one.
    pub fn count(&self) -> usize {
        self.bytes.len().checked_div(self.width).unwrap_or(1)
    }
}

/// The duplicates of one key, up to a page at a time. Where widths vary, they come one by one.
#[derive(Clone)]
#[must_use]
pub struct PackedValues<'t> {
    iter: Iter<'t, Bytes, Bytes>,
    block: DuplicateBlock<'t>,
    places: std::ops::Range<usize>,
}

impl<'t> PackedValues<'t> {
    pub(super) fn new(range: Range<'t>, context: Context<'t>) -> PackedValues<'t> {
        PackedValues { iter: Iter::new(range, context), block: DuplicateBlock::default(), places: 0..0 }
    }
}

impl<'t> Iterator for PackedValues<'t> {
    type Item = Result<Packed<'t>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.places.is_empty() {
            (self.block, self.places) = match self.iter.range.next_block() {
                Ok(block) => block?,
                Err(error) => return Some(Err(self.iter.fail(error))),
            };
        }
        let packed = match self.block.packed() {
            Some((width, bytes)) => {
                let places = std::mem::take(&mut self.places);
                bytes.get(places.start * width..places.end * width).map(|bytes| Packed { bytes, width })
            }
            None => self.block.get(self.places.next()?).map(|bytes| Packed { bytes, width: bytes.len() }),
        };
        Some(packed.ok_or_else(|| {
            self.places = 0..0;
            self.iter.fail(self.iter.range.malformed())
        }))
    }
}

impl FusedIterator for PackedValues<'_> {}

impl fmt::Debug for PackedValues<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PackedValues").finish_non_exhaustive()
    }
}
