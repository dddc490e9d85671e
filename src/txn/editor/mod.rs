//! Changes to one table. Each searches and checks first, and only then [changes](Shared::change) anything.

mod loading;
mod positioned;
mod rules;

pub use loading::Unsorted;

use super::budget::Others;
use super::open_table::{Listing, OpenTable};
use super::output::Output;
use super::shared::Shared;
use super::{Name, Wanted};
use crate::error::{Error, ErrorKind, Result};
use crate::os::DataFile;
use crate::page::{Layout, OrderName, PageSize};
use crate::tree::{Builder, Cursor, Hit, Path, Point, Position, Tree, TreeMut, Value};
use crate::wal::Change;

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
    /// `None` in a split, whose other tables may be in use.
    others: Option<Others<'w>>,
    shared: &'w Shared,
    /// The custom order that the caller has no comparator for, if any.
    missing: OrderName,
}

impl<'w> Editor<'w> {
    #[inline]
    pub(super) fn new(
        table: &'w mut OpenTable,
        others: Option<Others<'w>>,
        shared: &'w Shared,
        wanted: &Wanted,
    ) -> Result<Editor<'w>> {
        Editor::admit(table, wanted)?;
        let (orders, missing) = wanted.orders(&table.status.layout);
        table.set_orders(orders);
        Ok(Editor { table, others, shared, missing })
    }

    /// Returns an editor with the orders that the table was last edited with.
    #[cfg(feature = "unstable")]
    #[inline]
    pub(super) fn resume(table: &'w mut OpenTable, others: Others<'w>, shared: &'w Shared) -> Editor<'w> {
        Editor { table, others: Some(others), shared, missing: OrderName::default() }
    }

    /// Checks a table against what is wanted. The main table is never created, so it adapts while it is empty.
    #[inline]
    pub(super) fn admit(table: &mut OpenTable, wanted: &Wanted) -> Result<()> {
        if !matches!(table.status.listing, Listing::Main) || table.tree().record().depth > 0 {
            return wanted.check(&table.status.layout);
        }
        let layout = wanted.for_empty_main(&table.status.layout);
        if layout != table.status.layout {
            table.relabel(layout);
        }
        Ok(())
    }

    /// Changes the stored options. The pages that the table has must read the same under the new ones.
    pub fn relabel(&mut self, layout: Layout) {
        self.table.relabel(layout);
    }

    #[inline]
    pub fn reborrow(&mut self) -> Editor<'_> {
        let others = self.others.as_mut().map(Others::reborrow);
        Editor { table: self.table, others, shared: self.shared, missing: self.missing }
    }

    #[inline]
    pub fn name(&self) -> Name<'_> {
        self.table.name()
    }

    #[inline]
    pub fn path(&self) -> &'w std::path::Path {
        self.shared.connection().path()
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
        self.table.tree().record().entries()
    }

    #[inline]
    pub(super) fn depth(&self) -> u8 {
        self.table.tree().record().depth
    }

    #[inline]
    pub fn tree(&self) -> Result<Tree<'_>> {
        self.shared.check().map(|()| self.view())
    }

    /// Fails if the transaction can no longer be used.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.shared.check()
    }

    /// The tree, for a caller who has made the [check](Self::check).
    #[inline]
    pub fn view(&self) -> Tree<'_> {
        self.table.tree().view()
    }

    /// Runs a change, which a WAL record would express as `noted`.
    pub(super) fn change<T>(
        &mut self,
        noted: Change<'_>,
        change: impl FnOnce(&mut TreeMut) -> Result<T>,
    ) -> Result<T> {
        self.table.note(self.shared, |_| Ok(noted))?;
        self.table.changed_entries += if let Change::Remove { count, .. } = noted { count } else { 1 };
        self.table.change_as_noted(self.shared, change)
    }

    /// Removes an entry whose rank is known, or several. Needs no comparator, and leaves other tables as they are.
    pub fn remove_ranks(&mut self, rank: u64, count: u64) -> Result<()> {
        self.change(Change::Remove { rank, count }, |tree| tree.remove_range(rank, count))
    }

    /// Adds an entry whose rank is known, and returns `false` if it cannot belong there. Needs no comparator.
    pub(super) fn insert_at_rank(&mut self, rank: u64, key: &[u8], value: &[u8]) -> Result<bool> {
        self.check_sizes(key, value.len())?;
        self.change(Change::Insert { rank, key, value }, |tree| tree.insert_at_rank(rank, key, value))
    }

    /// Like [`prepare`](Self::prepare), for a change that needs no comparator.
    pub(super) fn flush_if_due(&mut self) -> Result<()> {
        if self.must_flush() { self.flush_at(&mut Position::default()) } else { Ok(()) }
    }

    /// Flushes early if that is due. It must run before the search for a change, since a flush invalidates every path.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prepare(&mut self) -> Result<()> {
        if self.check_and_weigh()? { self.flush_at(&mut Position::default()) } else { Ok(()) }
    }

    /// Like [`prepare`](Self::prepare), and carries a cursor over the flush.
    #[inline]
    pub fn prepare_at(&mut self, position: &mut Position) -> Result<()> {
        if self.check_and_weigh()? { self.flush_at(position) } else { Ok(()) }
    }

    /// Returns whether a flush must come first.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn check_and_weigh(&self) -> Result<bool> {
        self.shared.check()?;
        Wanted::require(&self.missing)?;
        Ok(self.must_flush())
    }

    /// Whether an early flush is due. Other threads of a split may change the answer at any time.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn must_flush(&self) -> bool {
        self.is_past_budget()
            && match &self.others {
                Some(others) => self.shared.flushes_unasked && others.is_over_budget(self.shared),
                None => self.table.is_over_its_share(),
            }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn is_past_budget(&self) -> bool {
        let resources = self.table.tree().resources();
        resources.budget.dirty_bytes() > resources.budget.limit()
    }

    #[cold]
    fn flush_at(&mut self, position: &mut Position) -> Result<()> {
        let rank = position.is_placed().then(|| Cursor::resume(self.view(), &mut *position)?.rank());
        let (rank, shared) = (rank.transpose()?, self.shared);
        match &mut self.others {
            Some(others) => others.flush(Some(self.table), shared)?,
            None => self.table.flush_in_split(shared)?,
        }
        let Some(rank) = rank else { return Ok(()) };
        shared.change(|| position.change(position.is_on_entry(), |path| self.view().seek_rank(path, rank)))
    }

    #[inline]
    pub(super) fn size(&self) -> PageSize {
        self.shared.pages.size()
    }

    /// Stores an entry, and returns whether it is new.
    pub fn put(&mut self, key: &[u8], value: &[u8], mode: Put) -> Result<bool> {
        self.prepare()?;
        Ok(self.try_push(key, value).is_some()
            || self.put_through(&mut Path::default(), key, Value::Bytes(value), mode)?)
    }

    /// The fast path for an entry that is above all others. The caller has called `prepare`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn try_push(&mut self, key: &[u8], value: &[u8]) -> Option<&Path> {
        self.table.try_push(self.shared, key, value)
    }

    /// Searches for an entry and stores it. Returns whether it is new. The caller has called `prepare`.
    #[inline]
    pub fn put_through(&mut self, path: &mut Path, key: &[u8], value: Value<'_>, mode: Put) -> Result<bool> {
        let (tree, bytes) = (self.view(), value.bytes());
        let at_end = if self.table.ascending || mode == Put::Append {
            tree.seek_past_last(path, key, bytes)?
        } else {
            None
        };
        let hit = match at_end {
            Some(hit) => hit,
            None if mode == Put::Append => return Err(ErrorKind::OutOfOrder.into()),
            None if mode == Put::Overwrite => {
                tree.seek_to_overwrite(path, Point::before_value(key, bytes))?
            }
            None => tree.seek(path, Point::before_value(key, bytes))?,
        };
        self.table.ascending = at_end.is_some() || hit != Hit::Entry && tree.is_in_last_cell(path);
        self.put_found(path, hit, key, value, mode)
    }

    /// Stores an entry where a search for it ended, unless `mode` keeps the one that is there. Returns whether it is new.
    #[inline]
    fn put_found(
        &mut self,
        path: &mut Path,
        hit: Hit,
        key: &[u8],
        value: Value<'_>,
        mode: Put,
    ) -> Result<bool> {
        let is_same = self.layout().multi && !self.view().orders().values.is_custom();
        if hit != Hit::Entry || mode == Put::Overwrite && !is_same {
            self.put_at(path, hit, key, value)?;
        }
        Ok(hit != Hit::Entry)
    }

    /// Stores an entry where a search for it ended.
    #[inline]
    pub fn put_at(&mut self, path: &mut Path, hit: Hit, key: &[u8], mut value: Value<'_>) -> Result<()> {
        let stored_key = self.check_entry(path, hit, key, value.len())?;
        let (key, size, shared) = (stored_key.as_deref().unwrap_or(key), self.size(), self.shared);
        let is_overflow = size.is_overflow(key.len(), value.len());
        let noted = if let Value::Bytes(bytes) = value { Some(bytes) } else { None };
        if let (Value::Zeros(len), false) = (value, is_overflow) {
            value = Value::Bytes(&ZEROS[..len]);
        }
        self.table.tree().check_quota(path, hit, key, value)?;
        // Copying so much into a dirty page first would only cost time and memory. And a split that is past its
        // budget may get no other chance to write the value.
        let goes_to_file = is_overflow
            && (value.len() > DataFile::MAX_WRITE || self.others.is_none() && self.is_past_budget());
        if shared.room.is_left() {
            self.note_put(path, hit, key, noted)?;
        }
        self.table.changed_entries += 1;
        self.table.change_as_noted(shared, |tree| {
            if let (Value::Bytes(bytes), true) = (value, goes_to_file) {
                let mut space = shared.space.lock();
                value = Value::Written(Output::new(&shared.guard, &mut space)?.write_value(tree, bytes)?);
            }
            tree.put_at(path, hit, key, value)
        })
    }

    /// A value of `None` is one that the caller will fill in place.
    #[inline(never)]
    fn note_put(&mut self, path: &Path, hit: Hit, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let (multi, by_rank, shared) = (self.layout().multi, self.table.is_logged_by_rank(), self.shared);
        let is_replaced = hit == Hit::Entry && (multi || by_rank);
        let rank = if is_replaced || by_rank { self.view().rank(path)? } else { 0 };
        if is_replaced {
            self.table.note(shared, |_| Ok(Change::Remove { rank, count: 1 }))?;
        }
        match value {
            Some(_) => {}
            None if multi => self.table.redo_buffer.note_gap(),
            None => self.table.note_filled(shared, key),
        }
        let value = value.unwrap_or_default();
        self.table.note(shared, |_| {
            Ok(if by_rank { Change::Insert { rank, key, value } } else { Change::Put { key, value } })
        })
    }

    /// Returns the value that was just put. The path must have followed the put.
    #[cfg(feature = "unstable")]
    pub fn value_mut(&mut self, path: &Path) -> Result<&mut [u8]> {
        if self.shared.room.is_left()
            && let Some(key) = self.view().entry_near(path)?.map(|(key, _)| key.to_vec())
        {
            self.note_put(path, Hit::Entry, &key, None)?;
        }
        self.table.change_as_noted(self.shared, |tree| tree.value_mut(path))
    }

    /// Stores `len` bytes that `fill` writes in place. If it panics, the transaction is poisoned.
    pub fn put_with(&mut self, key: &[u8], len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        self.prepare()?;
        Position::default().change(true, |path| {
            self.put_through(path, key, Value::Zeros(len), Put::Overwrite)?;
            self.table.change_as_noted(self.shared, |tree| tree.value_mut(path).map(fill))
        })?;
        // Nobody else can flush a table of a split, which may get no further change.
        if self.others.is_none() { self.prepare() } else { Ok(()) }
    }

    /// Removes the entry at `path`.
    #[inline]
    pub fn remove_at(&mut self, path: &mut Path) -> Result<()> {
        self.table
            .note(self.shared, |tree| Ok(Change::Remove { rank: tree.view().rank(path)?, count: 1 }))?;
        self.table.changed_entries += 1;
        self.table.change_as_noted(self.shared, |tree| tree.remove_at(path))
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

    /// Removes the entries between two points, and returns their number.
    pub fn remove_range(&mut self, from: Option<Point<'_>>, to: Option<Point<'_>>) -> Result<u64> {
        self.prepare()?;
        let mut range = crate::tree::Range::all(self.view());
        range.narrow(from, to)?;
        let (count, rank) = (range.len()?, range.rank()?);
        if count > 0 {
            self.change(Change::Remove { rank, count }, |tree| tree.remove_range(rank, count))?;
        }
        Ok(count)
    }

    /// Removes all entries. It needs no comparator.
    pub fn clear(&mut self) -> Result<()> {
        self.shared.check()?;
        let count = self.len();
        if count == 0 {
            return Ok(());
        }
        self.change(Change::Remove { rank: 0, count }, TreeMut::clear)
    }

    /// Fills an empty table from a sorted stream, packed. `feed` calls its argument with each entry, whose
    /// order and widths it vouches for.
    ///
    /// A stream cannot be checked beforehand, so even the quota poisons. A caller who wants a refusal nests.
    pub fn build(
        &mut self,
        feed: impl FnOnce(&mut dyn FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        self.shared.check()?;
        if self.len() > 0 {
            return Err(Error::invalid("only an empty table can be built"));
        }
        let (shared, resources, size) = (self.shared, self.shared.guard.resources(), self.size());
        let mut builder = Builder::new(self.layout().shape(), size, shared.id);
        self.table.change(shared, |tree| {
            let mut space = shared.space.lock();
            let mut output = Output::new(&shared.guard, &mut space)?;
            feed(&mut |key, value| {
                resources.quota.check(builder.pages() + (value.len() / size.bytes()) as u64)?;
                builder.push(key, value, &mut output)
            })?;
            let record = builder.finish(&mut output)?;
            tree.set_pages(output.into_pages()?);
            resources.quota.check(record.pages()).map(|()| tree.adopt(record))
        })?;
        self.table.changed_entries += self.len();
        Ok(())
    }
}
