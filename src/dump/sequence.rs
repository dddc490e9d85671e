//! Tells whether a stream of pairs has the order and the widths that its table's flags promise.

use std::cmp::Ordering;

use super::flags::{Collation, TableFlags};

/// How a pair stands to the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Ascends,
    /// The same key again, or with duplicates the same key and value.
    Repeats,
    KeyDescends,
    ValueDescends,
}

/// The rules on widths that some pair has broken. LMDB states them, but does not enforce them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Misfits {
    pub integer_key: bool,
    pub integer_value: bool,
    pub fixed_width: bool,
}

pub(crate) struct Sequence {
    flags: TableFlags,
    key: Option<Vec<u8>>,
    /// Kept only in a table with duplicates.
    value: Vec<u8>,
    pub misfits: Misfits,
}

impl Sequence {
    pub fn new(flags: TableFlags) -> Sequence {
        Sequence { flags, key: None, value: Vec::new(), misfits: Misfits::default() }
    }

    pub fn last_key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    pub fn step(&mut self, key: &[u8], value: &[u8]) -> Step {
        let (key_order, duplicates) = (self.flags.keys(), self.flags.duplicates());
        let keys = self.last_key().map_or(Ordering::Less, |last| key_order.compare(last, key));
        let step = match (keys, duplicates) {
            (Ordering::Less, _) => Step::Ascends,
            (Ordering::Greater, _) => Step::KeyDescends,
            (Ordering::Equal, None) => Step::Repeats,
            (Ordering::Equal, Some(order)) => match order.compare(&self.value, value) {
                Ordering::Less => Step::Ascends,
                Ordering::Equal => Step::Repeats,
                Ordering::Greater => Step::ValueDescends,
            },
        };
        if key_order == Collation::Integer {
            let uneven = self.last_key().is_some_and(|last| last.len() != key.len());
            self.misfits.integer_key |= uneven || !matches!(key.len(), 4 | 8);
        }
        if let Some(order) = duplicates {
            let uneven = keys == Ordering::Equal && self.value.len() != value.len();
            self.misfits.fixed_width |= uneven && self.flags.has(TableFlags::DUP_FIXED);
            self.misfits.integer_value |=
                order == Collation::Integer && (uneven || !matches!(value.len(), 4 | 8));
            value.clone_into(&mut self.value);
        }
        if keys != Ordering::Equal {
            key.clone_into(self.key.get_or_insert_default());
        }
        step
    }
}
