//! Checking that a table's entries ascend, and have the widths that its options promise.
//!
//! [`OrderCheck`] takes a stream of entries, as a dump, a load and an import have. [`TreeOrderCheck`] feeds it whole leaves,
//! for a check and a salvage, and also checks the separators between them.

use std::cmp::Ordering;
use std::mem::take;

use crate::page::{Comparator, Entry, Layout, OrderKind, Separator};
use crate::txn::Wanted;

/// What a table's options promise about its entries.
#[derive(Clone, Copy)]
pub struct OrderRules {
    pub keys: Comparator,
    /// `None` if the table has no duplicates.
    pub duplicates: Option<Comparator>,
    /// Integers have 4 or 8 bytes, and those that are compared with each other have one width.
    pub integer_keys: bool,
    pub integer_duplicates: bool,
    /// The duplicates of a key have one width.
    pub fixed_width: bool,
}

/// How an entry stands to the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Ascends,
    /// The same key again, or with duplicates the same key and value.
    Repeats,
    KeyDescends,
    ValueDescends,
}

/// The rules on widths that some entry has broken. LMDB states them, but does not enforce them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WidthFaults {
    pub integer_key: bool,
    pub integer_value: bool,
    pub fixed_width: bool,
}

/// Compares each entry of a table with the one before it.
pub struct OrderCheck {
    rules: OrderRules,
    key: Option<Vec<u8>>,
    /// Kept only in a table with duplicates.
    value: Vec<u8>,
    pub width_faults: WidthFaults,
}

impl OrderCheck {
    pub fn new(rules: OrderRules) -> OrderCheck {
        OrderCheck { rules, key: None, value: Vec::new(), width_faults: WidthFaults::default() }
    }

    pub fn last_key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// Takes the next entry.
    pub fn step(&mut self, key: &[u8], value: &[u8]) -> Step {
        let (key_order, duplicates) = (self.rules.keys, self.rules.duplicates);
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
        if self.rules.integer_keys {
            let uneven = self.last_key().is_some_and(|last| last.len() != key.len());
            self.width_faults.integer_key |= uneven || !matches!(key.len(), 4 | 8);
        }
        if duplicates.is_some() {
            let uneven = keys == Ordering::Equal && self.value.len() != value.len();
            self.width_faults.fixed_width |= uneven && self.rules.fixed_width;
            self.width_faults.integer_value |=
                self.rules.integer_duplicates && (uneven || !matches!(value.len(), 4 | 8));
            value.clone_into(&mut self.value);
        }
        if keys != Ordering::Equal {
            key.clone_into(self.key.get_or_insert_default());
        }
        step
    }
}

/// Follows the leaves and separators of a tree from left to right. A custom order cannot be checked.
pub struct TreeOrderCheck {
    pub layout: Layout,
    entries: OrderCheck,
    /// The key and the duplicate of each separator that was passed since the last leaf.
    separators: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl TreeOrderCheck {
    pub fn new(layout: &Layout) -> TreeOrderCheck {
        let orders = Wanted::default().orders(layout).0;
        let rules = OrderRules {
            keys: orders.keys,
            duplicates: layout.multi.then_some(orders.values),
            integer_keys: false,
            integer_duplicates: false,
            fixed_width: layout.fixed_width || layout.value_order == OrderKind::Integer,
        };
        TreeOrderCheck { layout: *layout, entries: OrderCheck::new(rules), separators: Vec::new() }
    }

    pub fn pass_separator(&mut self, separator: Separator<'_>) {
        self.separators
            .push(([separator.prefix, separator.rest].concat(), separator.value.map(<[u8]>::to_vec)));
    }

    /// Takes the entries of the next leaf, and returns what is wrong with them.
    pub fn pass_entries(&mut self, entries: &[Entry<'_>]) -> Option<&'static str> {
        let separators = take(&mut self.separators);
        let Some(first) = entries.first() else {
            self.entries.key = None;
            return None;
        };
        let are_separated = separators.iter().all(|(key, value)| {
            let separator = (&key[..], value.as_deref());
            let before = self.entries.last_key().map(|key| (key, &self.entries.value[..]));
            before.and_then(|before| self.compare(before, separator)).is_none_or(Ordering::is_lt)
                && self.compare((first.key, first.value), separator).is_none_or(Ordering::is_ge)
        });
        let has_custom_values = self.layout.multi && self.layout.custom_value_order.is_set();
        let mut ascends = true;
        for entry in entries {
            ascends &= match self.entries.step(entry.key, entry.value) {
                Step::Ascends => true,
                Step::KeyDescends => false,
                Step::Repeats | Step::ValueDescends => has_custom_values,
            };
        }
        let width_faults = take(&mut self.entries.width_faults);
        if !ascends && !self.layout.custom_key_order.is_set() {
            Some("its entries are out of order")
        } else if !are_separated {
            Some("its entries do not agree with the separator above")
        } else if width_faults.fixed_width {
            Some("its duplicates are not of one width")
        } else {
            None
        }
    }

    /// Compares an entry with a separator. Returns `None` if that takes a custom comparator.
    fn compare(&self, entry: (&[u8], &[u8]), separator: (&[u8], Option<&[u8]>)) -> Option<Ordering> {
        if self.layout.custom_key_order.is_set() {
            return None;
        }
        let OrderRules { keys, duplicates, .. } = self.entries.rules;
        match (keys.compare(entry.0, separator.0), duplicates, separator.1) {
            (Ordering::Equal, Some(order), Some(value)) => {
                (!self.layout.custom_value_order.is_set()).then(|| order.compare(entry.1, value))
            }
            // A separator without a duplicate comes before all duplicates of its key.
            (Ordering::Equal, Some(_), None) => Some(Ordering::Greater),
            (ordering, _, _) => Some(ordering),
        }
    }
}
