//! Telling from leaves alone what kind of table they belong to.

use super::damaged_file::DamagedFile;
use crate::admin::order_check::TreeOrderCheck;
use crate::page::{
    Branch, CodecNames, Entry, Layout, Leaf, Link, OrderKind, OrderName, PageNo, PageSize, Shape, TableRecord,
};
use crate::space::Record;
use crate::store::SnapshotTree;

/// Integer order cannot be told from reversed order, and sorts the same.
pub const SORTED: [OrderKind; 2] = [OrderKind::Bytes, OrderKind::Reversed];
/// The name of a custom order whose own name is lost.
const UNKNOWN_ORDER: &str = "unknown";

pub fn is_custom(layout: &Layout) -> bool {
    layout.custom_key_order.is_set() || layout.custom_value_order.is_set()
}

/// Leaves out what no leaf can show.
pub fn visible(layout: &Layout) -> Layout {
    let sorted = |kind| SORTED[usize::from(kind != OrderKind::Bytes)];
    let (key_order, value_order) = (sorted(layout.key_order), sorted(layout.value_order));
    Layout {
        fixed_width: false,
        whole_separators: false,
        key_order,
        value_order,
        codecs: CodecNames::NONE,
        ..*layout
    }
}

/// The entries of a page, if it is a sound leaf of such a table.
pub fn entries<'p>(page: &'p [u8], layout: &Layout, size: PageSize) -> Option<Vec<Entry<'p>>> {
    let (leaf, mut entries) =
        (Leaf::new(page, layout.shape()).filter(|leaf| leaf.validate(size))?, Vec::new());
    leaf.unpack(&mut entries)?;
    let has_key_heads = layout.custom_key_order.is_set() || leaf.key_heads_match();
    let is_aligned = |entry: &Entry<'_>| entry.value.len().is_multiple_of(1 << layout.align_shift);
    let is_sound = has_key_heads && (!layout.multi || entries.iter().all(is_aligned));
    (is_sound && TreeOrderCheck::new(layout).pass_entries(&entries).is_none()).then_some(entries)
}

/// The tables that a page lists, if it looks like a leaf of the catalog. Zeros alone would pass for empty tables.
pub fn catalog_leaf(page: &[u8], size: PageSize) -> Option<Vec<(Vec<u8>, TableRecord)>> {
    Leaf::new(page, Shape::default())?
        .cell(0)
        .filter(|cell| matches!(cell.payload.len(), TableRecord::LEN | TableRecord::MAX_LEN))?;
    let table = |entry: Entry<'_>| Some((entry.key.to_vec(), TableRecord::from_bytes(entry.value)?));
    let tables: Vec<_> =
        entries(page, &Layout::default(), size)?.into_iter().map(table).collect::<Option<_>>()?;
    tables.iter().any(|(_, record)| record.tree.leaf_pages > 0).then_some(tables)
}

/// Whether a leaf is the catalog's, the freelist's or the snapshot tree's. The file may once have been longer.
pub fn is_of_the_engine(page: &[u8], damaged: &DamagedFile) -> bool {
    let pages = damaged.size.first_page()..PageNo(damaged.end.0.max(1 << 32));
    let is_free = |entry: &Entry<'_>| {
        Record::decode(entry.key, entry.value, &pages).is_some()
            && (entry.key.len() > 13 || entry.value.is_empty())
            || SnapshotTree::has_key_like(entry.key)
    };
    catalog_leaf(page, damaged.size).is_some()
        || entries(page, &Layout::default(), damaged.size).is_some_and(|entries| entries.iter().all(is_free))
}

/// Whether a branch's cells start with the lengths that only a table with duplicates has.
pub fn has_duplicates(page: &[u8], level: usize, size: PageSize) -> bool {
    [(false, false), (true, false), (true, true)].into_iter().any(|(whole_keys, reversed)| {
        let shape = Shape { multi: true, whole_keys, reversed, ..Shape::default() };
        Branch::new(page, level, shape)
            .is_some_and(|branch| branch.validate(size) && branch.key_heads_match())
    })
}

/// The first layout that fits all of these leaves; a link with a count of 0 does not know it. `hints` are tried
/// first. In doubt the bytes are left as they are stored, so padding is cut off only if nothing else fits.
pub fn layout(
    damaged: &DamagedFile,
    leaves: &[Link],
    hints: &[Layout],
    has_duplicates: bool,
) -> Option<Layout> {
    let kinds = (0..=Layout::MAX_ALIGN.ilog2() as u8).flat_map(|align_shift| {
        [has_duplicates, !has_duplicates].map(|multi| Layout { multi, align_shift, ..Layout::default() })
    });
    let unknown = OrderName::new(UNKNOWN_ORDER).ok()?;
    let orders = [(SORTED[0], OrderName::default()), (SORTED[1], OrderName::default()), (SORTED[0], unknown)];
    let ordered = kinds.flat_map(|kind| {
        orders.into_iter().flat_map(move |(key_order, custom_key_order)| {
            orders.into_iter().take(if kind.multi { 3 } else { 1 }).map(
                move |(value_order, custom_value_order)| Layout {
                    key_order,
                    custom_key_order,
                    value_order,
                    custom_value_order,
                    ..kind
                },
            )
        })
    });
    let fits = |layout: &Layout, link: &Link| {
        let page = damaged.target(link).unwrap_or_default();
        let count = entries(&page, layout, damaged.size).map(|entries| entries.len() as u64);
        // Without a count or key heads to go by, too many pages would pass for a leaf.
        let is_tidy = || {
            !layout.custom_key_order.is_set()
                || Leaf::new(&page, layout.shape()).is_some_and(|leaf| leaf.is_tidy())
        };
        count.is_some_and(|count| if link.count() == 0 { is_tidy() } else { count == link.count() })
    };
    let hints = hints.iter().filter(|hint| !is_custom(hint)).map(visible);
    hints.chain(ordered).find(|layout| leaves.iter().all(|link| fits(layout, link)))
}
