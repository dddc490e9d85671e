//! LMDB's table flags as this store's table options, and back.

use super::flags::{Collation, TableFlags};
use super::text::Header;
use crate::error::{Error, Result};
use crate::page::{CodecNames, Layout, OrderKind, OrderName};

/// The name under which a table records an order that only an LMDB program's comparator knows.
pub(crate) const FOREIGN_ORDER: &str = "lmdb";

pub(crate) fn foreign_order() -> OrderName {
    OrderName::new(FOREIGN_ORDER).expect("the name is short and not empty")
}

/// Separators are kept whole, because an LMDB program may supply a comparator after the table exists.
pub(crate) fn layout_of_flags(flags: TableFlags) -> Layout {
    let kind = |collation| match collation {
        Collation::Bytes => OrderKind::Bytes,
        Collation::Reversed => OrderKind::Reversed,
        Collation::Integer => OrderKind::Integer,
    };
    let multi = flags.has(TableFlags::DUP_SORT);
    Layout {
        multi,
        fixed_width: multi && flags.has(TableFlags::DUP_FIXED),
        whole_separators: true,
        key_order: kind(flags.keys()),
        value_order: flags.duplicates().map_or(OrderKind::Bytes, kind),
        ..Layout::default()
    }
}

pub(crate) fn flags_of_layout(layout: &Layout) -> TableFlags {
    TableFlags::default()
        .with(TableFlags::REVERSE_KEY, layout.key_order == OrderKind::Reversed)
        .with(TableFlags::INTEGER_KEY, layout.key_order == OrderKind::Integer)
        .with(TableFlags::DUP_SORT, layout.multi)
        .with(TableFlags::DUP_FIXED, layout.fixed_width)
        .with(TableFlags::REVERSE_DUP, layout.value_order == OrderKind::Reversed)
        .with(TableFlags::INTEGER_DUP, layout.value_order == OrderKind::Integer)
}

/// The warning for flags that are not stored because LMDB ignores them too, if there are any.
pub(crate) fn idle_flags_warning(flags: TableFlags) -> Option<&'static str> {
    (flags_of_layout(&layout_of_flags(flags)) != flags)
        .then_some("a flag that has no effect beside its other flags was not kept")
}

pub(crate) fn layout_of_header(header: &Header) -> Result<Layout> {
    let order = |name: &Option<String>| name.as_deref().map_or(Ok(OrderName::default()), OrderName::new);
    let align = header.alignment.unwrap_or(1);
    if !align.is_power_of_two() || align > Layout::MAX_ALIGN as u64 {
        return Err(Error::invalid(format!("invalid value_alignment {align}")));
    }
    let layout = layout_of_flags(header.flags);
    if header.value_order.is_some() && !layout.multi {
        return Err(Error::invalid("value_order needs dupsort=1"));
    }
    Ok(Layout {
        align_shift: align.ilog2() as u8,
        custom_key_order: order(&header.key_order)?,
        custom_value_order: order(&header.value_order)?,
        codecs: CodecNames::new(header.codecs.key, header.codecs.value),
        ..layout
    })
}

/// The part of a header that describes a table's options.
pub(crate) fn header_of_layout(layout: &Layout) -> Header {
    let order = |name: OrderName| name.is_set().then(|| name.to_string());
    Header {
        flags: flags_of_layout(layout),
        key_order: order(layout.custom_key_order),
        value_order: order(layout.custom_value_order),
        alignment: (layout.align_shift > 0).then(|| 1 << layout.align_shift),
        codecs: layout.codecs,
        ..Header::default()
    }
}
