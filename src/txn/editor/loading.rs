//! Loading entries that come in any order: they are checked as they arrive, sorted, and then stored in one pass.

use super::rules::{check_duplicate_width, check_integer, check_sizes};
use super::{Editor, Put};
use crate::error::{Error, ErrorKind, Field, Result};
use crate::page::{Layout, OrderKind, PageSize};
use crate::sort::{RecordOrder, Repeats, Sorted, Sorter, SpillSite};
use crate::store::Connection;
use crate::tree::{Orders, Range, WriteBudget};
use crate::txn::Wanted;

/// Building a table again may move this many of its pages for each leaf that puts would split instead.
const PAGES_PER_SPLIT_LEAF: u64 = 16;

/// Entries on their way into a table. They belong to no transaction yet.
pub struct Unsorted {
    sorter: Sorter,
    layout: Layout,
    page_size: PageSize,
    /// The length of the first key.
    key_width: Option<usize>,
}

impl Unsorted {
    pub fn new(connection: &Connection, layout: Layout, orders: Orders) -> Unsorted {
        let order = RecordOrder { keys: orders.keys, duplicates: layout.multi.then_some(orders.values) };
        let neighbour = connection.current_path().unwrap_or_else(|| connection.path().to_owned());
        let site = SpillSite { neighbour, disk: connection.config().disk.clone() };
        let sorter = Sorter::new(order, connection.resources().clone(), site);
        Unsorted { sorter, layout, page_size: connection.page_size(), key_width: None }
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn len(&self) -> u64 {
        self.sorter.len()
    }

    /// Adds an entry, unless it shows already that the table would refuse it. A failure changes nothing.
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        check_sizes(&self.layout, self.page_size, key, value.len())?;
        if self.layout.key_order == OrderKind::Integer {
            check_integer(Field::Key, key.len(), self.key_width)?;
        }
        if self.layout.multi {
            check_duplicate_width(&self.layout, value.len(), None)?;
        }
        self.sorter.push(key, value, false)?;
        self.key_width.get_or_insert(key.len());
        Ok(())
    }

    pub fn sort(self) -> Result<Sorted> {
        self.sorter.finish()
    }
}

impl Editor<'_> {
    /// Returns a place to collect entries for this table.
    pub fn unsorted(&self) -> Result<Unsorted> {
        Wanted::require(&self.missing)?;
        Ok(Unsorted::new(self.shared.connection(), *self.layout(), self.view().orders()))
    }

    /// Whether a table with full leaves should be built again together with `entries`. An entry that is put among full leaves
    /// splits one, but building again moves every page, those of overflow values too.
    pub fn is_worth_unloading(&self, entries: &Unsorted) -> bool {
        let tree = *self.table.tree().record();
        let pages = tree.leaf_pages + tree.overflow_pages;
        entries.len().min(tree.leaf_pages) * PAGES_PER_SPLIT_LEAF > pages
            || entries.page_size.pages_for(entries.sorter.size()) > pages
    }

    /// Moves the table's entries to `entries`, where they count as the oldest, so that the load packs all of them. The pages
    /// that the running transaction wrote for them can be used again.
    ///
    /// If the sort has no room for them, the table keeps its entries. The copies do no harm unless repeats are refused.
    pub fn unload_into(&mut self, entries: &mut Unsorted) -> Result<()> {
        let mut range = Range::all(self.tree()?);
        while let Some((key, value)) = range.next()? {
            match entries.sorter.push(key, value, true) {
                Err(error) if matches!(error.kind(), ErrorKind::Io(_)) => return Ok(()),
                result => result?,
            }
        }
        self.clear()?;
        self.table.flush(self.shared)
    }

    /// Stores entries that were collected for a table of this layout. It builds an empty table, and puts them into any other.
    /// It leaves dirty pages only within half of the budget. See [`Sorted::drain`] for `passed`.
    ///
    /// After a failure the table holds some of the entries, or the transaction is poisoned. A caller who wants neither nests.
    pub fn load(
        &mut self,
        entries: Sorted,
        repeats: Repeats,
        passed: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        if self.len() == 0 {
            let mut widths = DuplicateWidths { layout: *self.layout(), key: Vec::new(), width: None };
            return self.build(|push| {
                entries.drain(repeats, passed, &mut |key, value| {
                    widths
                        .check(key, value)
                        .and_then(|()| push(key, value))
                        .map_err(|error| blame(error, key))
                })
            });
        }
        let shared = self.shared;
        let budget = &shared.guard.resources().budget;
        let counted = Counted::new(budget, entries.memory());
        let mode = if repeats == Repeats::KeepLast { Put::Overwrite } else { Put::Insert };
        entries.drain(repeats, passed, &mut |key, value| match self.put(key, value, mode) {
            Ok(false) if repeats == Repeats::Refuse => Err(Error::from(ErrorKind::Repeated).for_key(key)),
            result => result.map(drop).map_err(|error| blame(error, key)),
        })?;
        drop(counted);
        if budget.dirty_bytes() > budget.limit() / 2 { self.table.flush(shared) } else { Ok(()) }
    }
}

/// Names the key in an error that its entry caused, since the caller cannot tell which entry that was.
#[cold]
fn blame(error: Error, key: &[u8]) -> Error {
    match error.kind() {
        ErrorKind::WrongWidth { .. } | ErrorKind::TooLarge { .. } => error.for_key(key),
        _ => error,
    }
}

/// Checks the widths of each key's duplicates in a sorted stream, which the builder does not.
struct DuplicateWidths {
    layout: Layout,
    key: Vec<u8>,
    /// The length of the first duplicate of `key`.
    width: Option<usize>,
}

impl DuplicateWidths {
    fn check(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let Layout { multi, fixed_width, value_order, .. } = self.layout;
        if !multi || !fixed_width && value_order != OrderKind::Integer {
            return Ok(());
        }
        if self.width.is_none() || self.key != key {
            key.clone_into(&mut self.key);
            self.width = Some(value.len());
        }
        check_duplicate_width(&self.layout, value.len(), self.width)
    }
}

/// Memory that counts against the write budget for a while, and so leaves less of it to dirty pages.
struct Counted<'b>(&'b WriteBudget, u64);

impl Counted<'_> {
    fn new(budget: &WriteBudget, bytes: u64) -> Counted<'_> {
        budget.count_growth(bytes);
        Counted(budget, bytes)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.count_dirty(-(self.1 as i64));
    }
}
