//! LMDB's table flags, and the orders that they select.

use std::cmp::Ordering;

use crate::admin::order_check::OrderRules;
use crate::page::Comparator;

/// The persistent flags of one LMDB table, with LMDB's bit values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TableFlags(u16);

impl TableFlags {
    pub const REVERSE_KEY: TableFlags = TableFlags(0x02);
    pub const DUP_SORT: TableFlags = TableFlags(0x04);
    pub const INTEGER_KEY: TableFlags = TableFlags(0x08);
    pub const DUP_FIXED: TableFlags = TableFlags(0x10);
    pub const INTEGER_DUP: TableFlags = TableFlags(0x20);
    pub const REVERSE_DUP: TableFlags = TableFlags(0x40);

    /// Keeps the six table flags of `bits`.
    pub fn from_bits(bits: u16) -> TableFlags {
        TableFlags(bits & 0x7e)
    }

    pub fn has(self, flag: TableFlags) -> bool {
        self.0 & flag.0 != 0
    }

    pub fn with(self, flag: TableFlags, on: bool) -> TableFlags {
        TableFlags(if on { self.0 | flag.0 } else { self.0 & !flag.0 })
    }

    pub fn keys(self) -> Collation {
        if self.has(TableFlags::REVERSE_KEY) {
            Collation::Reversed
        } else if self.has(TableFlags::INTEGER_KEY) {
            Collation::Integer
        } else {
            Collation::Bytes
        }
    }

    /// The order of a key's duplicates, if the table has them. The precedence is the opposite of the keys'.
    pub fn duplicates(self) -> Option<Collation> {
        self.has(TableFlags::DUP_SORT).then(|| {
            if self.has(TableFlags::INTEGER_DUP) {
                Collation::Integer
            } else if self.has(TableFlags::REVERSE_DUP) {
                Collation::Reversed
            } else {
                Collation::Bytes
            }
        })
    }

    /// What the flags promise about the table's entries.
    pub fn order_rules(self) -> OrderRules {
        OrderRules {
            keys: self.keys().comparator(),
            duplicates: self.duplicates().map(Collation::comparator),
            integer_keys: self.keys() == Collation::Integer,
            integer_duplicates: self.duplicates() == Some(Collation::Integer),
            fixed_width: self.has(TableFlags::DUP_FIXED),
        }
    }
}

/// One of LMDB's built-in orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Collation {
    Bytes,
    Reversed,
    Integer,
}

impl Collation {
    pub fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        self.comparator().compare(a, b)
    }

    fn comparator(self) -> Comparator {
        match self {
            Collation::Bytes => Comparator::Bytes,
            Collation::Reversed | Collation::Integer => Comparator::Reversed,
        }
    }
}
