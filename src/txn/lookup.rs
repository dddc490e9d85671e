//! A table as a transaction finds it, and what a caller expects of it.

use crate::error::{Error, ErrorKind, Result};
use crate::page::{CodecName, Comparator, Compare, Layout, OrderKind, OrderName, TableRecord};
use crate::tree::{Orders, Pages, Tree};

/// A table's name. `None` is the main table.
pub type Name<'n> = Option<&'n [u8]>;

/// A table that exists. Its tree is in byte order until the caller supplies another.
pub struct Found<'t> {
    pub name: Name<'t>,
    pub record: TableRecord,
    pub tree: Tree<'t>,
}

impl<'t> Found<'t> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn stored(pages: &'t Pages, name: Name<'t>, record: TableRecord) -> Found<'t> {
        Found { name, record, tree: Tree::table(pages, &record) }
    }
}

/// What a caller expects of a table. A new table is created with this layout, and an existing one must offer all of it.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    pub layout: Layout,
    /// Whether the caller named an order. If not, the stored one holds.
    pub has_key_order: bool,
    pub has_value_order: bool,
    pub compare_keys: Option<&'static Compare>,
    pub compare_values: Option<&'static Compare>,
}

impl Wanted {
    /// Exactly this layout, with no comparators.
    pub fn exactly(layout: Layout) -> Wanted {
        Wanted { layout, has_key_order: true, has_value_order: true, ..Wanted::default() }
    }

    /// Fails unless a table of the `stored` layout will do.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn check(&self, stored: &Layout) -> Result<()> {
        self.check_options(stored)?;
        let (wanted, stored) = (&self.layout.codecs, &stored.codecs);
        if wanted.key.conflicts_with(&stored.key) {
            Err(other_codec("keys", stored.key, wanted.key))
        } else if wanted.value.conflicts_with(&stored.value) {
            Err(other_codec("values", stored.value, wanted.value))
        } else {
            Ok(())
        }
    }

    /// Returns the layout that the main table takes on while it is empty. It keeps its `stored` options if they will do.
    pub fn for_empty_main(&self, stored: &Layout) -> Layout {
        let is_enough =
            self.check_options(stored).is_ok() && (stored.whole_separators || !self.layout.whole_separators);
        if is_enough { Layout { codecs: self.layout.codecs, ..*stored } } else { self.layout }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn check_options(&self, stored: &Layout) -> Result<()> {
        let wanted = &self.layout;
        let keys = |layout: &Layout| (layout.key_order, layout.custom_key_order);
        let values = |layout: &Layout| (layout.value_order, layout.custom_value_order);
        let problem = if wanted.multi != stored.multi {
            if stored.multi {
                "it has sorted duplicates; open it as `Multi`"
            } else {
                "it has no sorted duplicates"
            }
            .into()
        } else if self.has_key_order && !same_order(keys(wanted), keys(stored)) {
            format!("its keys are in {}, not {}", describe(keys(stored)), describe(keys(wanted)))
        } else if self.has_value_order && !same_order(values(wanted), values(stored)) {
            format!("its duplicates are in {}, not {}", describe(values(stored)), describe(values(wanted)))
        } else if wanted.fixed_width && !stored.fixed_width {
            "its duplicates are not of fixed width".into()
        } else if wanted.align_shift > stored.align_shift {
            format!("its values are aligned to {}, not {}", 1 << stored.align_shift, 1 << wanted.align_shift)
        } else {
            return Ok(());
        };
        Err(ErrorKind::TableMismatch(problem).into())
    }

    /// Returns the orders to search a table with, and the name of a custom order whose comparator is missing, if any.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn orders(&self, stored: &Layout) -> (Orders, OrderName) {
        let mut missing = OrderName::default();
        let mut order = |kind, custom: &OrderName, compare: Option<&'static Compare>| match (compare, kind) {
            (Some(compare), _) => Comparator::Custom(compare),
            (None, _) if custom.is_set() => {
                missing = *custom;
                Comparator::Bytes
            }
            (None, OrderKind::Bytes) => Comparator::Bytes,
            (None, OrderKind::Reversed | OrderKind::Integer) => Comparator::Reversed,
        };
        let values = order(stored.value_order, &stored.custom_value_order, self.compare_values);
        let keys = order(stored.key_order, &stored.custom_key_order, self.compare_keys);
        (Orders { keys, values }, missing)
    }

    /// Fails if a custom order's comparator is missing.
    #[inline]
    pub fn require(missing: &OrderName) -> Result<()> {
        if missing.is_set() {
            Err(Error::from(ErrorKind::OrderMissing { name: missing.to_string() }))
        } else {
            Ok(())
        }
    }
}

#[inline]
fn same_order(a: (OrderKind, OrderName), b: (OrderKind, OrderName)) -> bool {
    a.1 == b.1 && (a.1.is_set() || a.0 == b.0)
}

#[cold]
fn other_codec(items: &str, stored: CodecName, wanted: CodecName) -> Error {
    ErrorKind::TableMismatch(format!("its {items} are stored as `{stored}`, not `{wanted}`")).into()
}

#[cold]
fn describe((kind, custom): (OrderKind, OrderName)) -> String {
    match kind {
        _ if custom.is_set() => format!("the custom order `{custom}`"),
        OrderKind::Bytes => "byte order".into(),
        OrderKind::Reversed => "reversed order".into(),
        OrderKind::Integer => "integer order".into(),
    }
}
