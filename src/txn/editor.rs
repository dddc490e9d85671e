//! Changes to one table: keeping to the budget, and poisoning on a failure half way.

use super::output::Output;
use super::table::{Listing, OpenTable};
use super::writer::Shared;
use super::{Name, Wanted};
use crate::error::{Error, ErrorKind, Result};
use crate::os::DataFile;
use crate::page::{Layout, Link, OrderKind, OrderName, PageSize, checksum};
use crate::tree::{Builder, Cursor, Hit, Path, Point, Position, RunSink, Tree, Value};

/// As long as any value that is stored in a leaf.
static ZEROS: [u8; 32 << 10] = [0; 32 << 10];

/// What to do about the entries that are there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Put {
    /// Replace an equal one.
    Overwrite,
    /// Leave an equal one as it is.
    Insert,
    /// Fail unless all are lower.
    Append,
}

pub struct Editor<'w> {
    table: &'w mut OpenTable,
    shared: &'w Shared,
    /// The custom order that the caller has no comparator for, if any.
    missing: OrderName,
}

impl<'w> Editor<'w> {
    #[inline]
    pub(super) fn new(table: &'w mut OpenTable, shared: &'w Shared, wanted: &Wanted) -> Result<Editor<'w>> {
        Editor::admit(table, wanted)?;
        let (orders, missing) = wanted.orders(&table.status.layout);
        table.tree.set_orders(orders);
        Ok(Editor { table, shared, missing })
    }

    /// Under the orders that the table was last edited with.
    #[cfg(feature = "unstable")]
    #[inline]
    pub(super) fn resume(table: &'w mut OpenTable, shared: &'w Shared) -> Editor<'w> {
        Editor { table, shared, missing: OrderName::default() }
    }

    /// Checks a table against what is wanted. The main table is never created, so it adapts while it is empty.
    #[inline]
    pub(super) fn admit(table: &mut OpenTable, wanted: &Wanted) -> Result<()> {
        let (stored, checked) = (&table.status.layout, wanted.check(&table.status.layout));
        let is_enough = checked.is_ok() && (stored.whole_separators || !wanted.layout.whole_separators);
        if is_enough || !matches!(table.status.listing, Listing::Main) || table.tree.record().depth > 0 {
            return checked;
        }
        (table.status.layout, table.status.changed) = (wanted.layout, true);
        table.tree.set_shape(wanted.layout.shape());
        Ok(())
    }

    /// Changes the stored options. The pages that the table has must read the same under the new ones.
    pub fn relabel(&mut self, layout: Layout) {
        (self.table.status.layout, self.table.status.changed) = (layout, true);
        self.table.tree.set_shape(layout.shape());
    }

    #[inline]
    pub fn reborrow(&mut self) -> Editor<'_> {
        Editor { table: self.table, shared: self.shared, missing: self.missing }
    }

    #[inline]
    pub fn name(&self) -> Name<'_> {
        self.table.name()
    }

    #[inline]
    pub fn path(&self) -> &'w std::path::Path {
        self.shared.store().path()
    }

    /// Makes an error name the table and the file.
    #[cold]
    pub fn label(&self, error: Error) -> Error {
        error.in_table(self.name()).at(self.path())
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.table.status.layout
    }

    #[inline]
    pub fn missing_order(&self) -> &OrderName {
        &self.missing
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.table.tree.record().entries()
    }

    #[inline]
    pub fn tree(&self) -> Result<Tree<'_>> {
        self.shared.check().map(|()| self.view())
    }

    #[inline]
    pub(super) fn view(&self) -> Tree<'_> {
        self.table.tree.view()
    }

    pub(super) fn flush(table: &mut OpenTable, shared: &Shared) -> Result<()> {
        if table.tree.draft_bytes() > table.unflushable {
            shared.flush(&mut table.tree)?;
            table.unflushable = table.tree.draft_bytes();
        }
        Ok(())
    }

    /// Whether drafts are over the budget, and enough of them are this table's for a flush to be worth it.
    #[inline]
    fn must_flush(&self) -> bool {
        let ledger = self.table.tree.ledger();
        ledger.draft_bytes() > ledger.budget()
            && self.table.tree.draft_bytes() > self.table.unflushable + ledger.budget() / 64
    }

    /// Comes before the search for a change, since a flush ends every path.
    #[inline(always)]
    pub fn prepare(&mut self) -> Result<()> {
        self.shared.check()?;
        Wanted::require(&self.missing)?;
        if self.must_flush() { Editor::flush(self.table, self.shared) } else { Ok(()) }
    }

    /// Like [`prepare`](Self::prepare), and carries a cursor over the flush.
    #[inline]
    pub fn prepare_at(&mut self, position: &mut Position) -> Result<()> {
        if !self.must_flush() || !position.is_placed() {
            return self.prepare();
        }
        let (rank, is_on_entry) =
            (Cursor::resume(self.tree()?, &mut *position)?.rank()?, position.is_on_entry());
        self.prepare()?;
        position.change(is_on_entry, |path| self.view().seek_rank(path, rank))
    }

    #[inline]
    pub(super) fn size(&self) -> PageSize {
        self.shared.pages.size()
    }

    /// Stores an entry, and tells whether it is new.
    pub fn store(&mut self, key: &[u8], value: &[u8], mode: Put) -> Result<bool> {
        self.prepare()?;
        Ok(self.try_push(key, value).is_some()
            || self.put(&mut Path::default(), key, Value::Bytes(value), mode)?)
    }

    /// The quick way for an entry that is above all others. The caller has called `prepare`.
    #[inline]
    pub(super) fn try_push(&mut self, key: &[u8], value: &[u8]) -> Option<&Path> {
        let path = self.table.ascending.then(|| self.table.tree.try_push(key, value))??;
        self.table.status.changed = true;
        Some(path)
    }

    /// Searches for an entry and stores it. Tells whether it is new. The caller has called `prepare`.
    #[inline]
    pub fn put(&mut self, path: &mut Path, key: &[u8], value: Value<'_>, mode: Put) -> Result<bool> {
        let (tree, bytes) =
            (self.table.tree.view(), if let Value::Bytes(bytes) = value { bytes } else { &[] });
        let at_end = if self.table.ascending || mode == Put::Append {
            tree.seek_past_last(path, key, bytes)?
        } else {
            None
        };
        let hit = match at_end {
            Some(hit) => hit,
            None if mode == Put::Append => return Err(ErrorKind::OutOfOrder.into()),
            None => tree.seek(path, Point::before_value(key, bytes))?,
        };
        self.table.ascending = at_end.is_some() || hit != Hit::Entry && tree.is_in_last_cell(path);
        let is_same = self.layout().multi && !self.view().orders().values.is_custom();
        if hit != Hit::Entry || mode == Put::Overwrite && !is_same {
            self.put_at(path, hit, key, value)?;
        }
        Ok(hit != Hit::Entry)
    }

    /// Stores an entry where a search for it ended.
    #[inline]
    pub fn put_at(&mut self, path: &mut Path, hit: Hit, key: &[u8], mut value: Value<'_>) -> Result<()> {
        self.check_sizes(key, value.len())?;
        let (layout, is_custom) = (self.layout(), self.view().orders().keys.is_custom());
        let has_rules = layout.key_order == OrderKind::Integer
            || layout.value_order == OrderKind::Integer
            || layout.fixed_width;
        let mut stored_key =
            if has_rules || is_custom { self.check_widths(path, hit, key, value.len())? } else { None };
        if is_custom && hit == Hit::Entry && !layout.multi {
            // The key keeps its bytes, and they decide whether the value is large.
            stored_key = self.view().entry_near(path)?.map(|(key, _)| key.to_vec());
        }
        let (key, size) = (stored_key.as_deref().unwrap_or(key), self.size());
        let (table, shared) = (&mut *self.table, self.shared);
        shared.change(|| {
            match value {
                Value::Zeros(len) if !size.is_large(key.len(), len) => value = Value::Bytes(&ZEROS[..len]),
                // Copying so much into a draft first would only cost time and memory.
                Value::Bytes(bytes)
                    if bytes.len() > DataFile::MAX_WRITE && table.tree.ledger().quota().is_none() =>
                {
                    value = Value::Written(write_value(table, shared, bytes)?);
                }
                _ => {}
            }
            table.tree.put_at(path, hit, key, value)
        })?;
        table.status.changed = true;
        Ok(())
    }

    /// The value that was just put through a path that follows.
    #[cfg(feature = "unstable")]
    pub fn value_mut(&mut self, path: &Path) -> Result<&mut [u8]> {
        self.table.tree.value_mut(path)
    }

    /// Stores `len` bytes that `fill` writes in place. If it panics, the transaction is poisoned.
    pub fn put_with(&mut self, key: &[u8], len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        self.prepare()?;
        Position::default().change(true, |path| {
            self.put(path, key, Value::Zeros(len), Put::Overwrite)?;
            self.shared.change(|| self.table.tree.value_mut(path).map(fill))
        })
    }

    /// Removes the entry at `path`.
    #[inline]
    pub fn remove_at(&mut self, path: &mut Path) -> Result<()> {
        self.table.status.changed = true;
        self.shared.change(|| self.table.tree.remove_at(path))
    }

    /// Removes the key of a table without duplicates, or one duplicate.
    #[inline]
    pub fn remove(&mut self, point: Point<'_>) -> Result<bool> {
        self.prepare()?;
        let mut path = Path::default();
        let found = self.view().seek(&mut path, point)? == Hit::Entry;
        if found {
            self.remove_at(&mut path)?;
        }
        Ok(found)
    }

    /// Removes a key with all its values.
    pub fn remove_key(&mut self, key: &[u8]) -> Result<bool> {
        match self.layout().multi {
            true => Ok(self.remove_range(Some(Point::before(key)), Some(Point::after(key)))? > 0),
            false => self.remove(Point::before(key)),
        }
    }

    /// Removes the entries between two points, and gives their number.
    pub fn remove_range(&mut self, from: Option<Point<'_>>, to: Option<Point<'_>>) -> Result<u64> {
        self.prepare()?;
        let mut range = crate::tree::Range::all(self.view());
        range.narrow(from, to)?;
        let (count, rank) = (range.len()?, range.rank()?);
        if count > 0 {
            self.table.status.changed = true;
            self.shared.change(|| self.table.tree.remove_range(rank, count))?;
        }
        Ok(count)
    }

    /// Needs no comparator.
    pub fn clear(&mut self) -> Result<()> {
        self.shared.check()?;
        self.table.status.changed |= self.len() > 0;
        self.shared.change(|| self.table.tree.clear())
    }

    /// Fills an empty table from a sorted stream, packed. `feed` calls its argument with each entry, whose
    /// order and widths it vouches for. Any failure but for the quota poisons the transaction.
    pub fn build(
        &mut self,
        feed: impl FnOnce(&mut dyn FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        self.shared.check()?;
        if self.len() > 0 {
            return Err(Error::invalid("only an empty table can be built"));
        }
        let (table, shared, size) = (&mut *self.table, self.shared, self.shared.pages.size());
        table.status.changed = true;
        let mut builder = Builder::new(table.status.layout.shape(), size, shared.id);
        shared.change(|| {
            let mut space = shared.space.lock();
            let mut output = Output::new(&shared.turn, &mut space);
            feed(&mut |key, value| builder.push(key, value, &mut output))?;
            table.tree.adopt(builder.finish(&mut output)?);
            table.tree.set_pages(output.into_pages()?);
            table.tree.ledger().check_within_quota().or_else(|error| table.tree.clear().and(Err(error)))
        })
    }
}

fn write_value(table: &mut OpenTable, shared: &Shared, bytes: &[u8]) -> Result<Link> {
    let sum = checksum(bytes);
    let mut space = shared.space.lock();
    let mut output = Output::new(&shared.turn, &mut space);
    output.reuse_replaced(&mut table.tree);
    let link = Link::stored(output.write_run(bytes)?, shared.id, bytes.len() as u64, true, sum);
    let pages = output.into_pages()?;
    pages.trust(&link);
    table.tree.set_pages(pages);
    Ok(link)
}
