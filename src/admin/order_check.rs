//! Checks that the entries and separators of a tree ascend.

use std::cmp::Ordering;

use crate::page::{Entry, Layout, OrderKind, Separator};
use crate::tree::Orders;
use crate::txn::Wanted;

/// Follows the entries and separators of a tree, which must ascend. A custom order cannot be checked.
pub struct Sequence {
    pub layout: Layout,
    orders: Orders,
    last: Option<(Vec<u8>, Vec<u8>)>,
    /// Those that were passed since the last entry.
    separators: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl Sequence {
    pub fn new(layout: &Layout) -> Sequence {
        Sequence {
            layout: *layout,
            orders: Wanted::default().orders(layout).0,
            last: None,
            separators: Vec::new(),
        }
    }

    fn compare(&self, a: (&[u8], Option<&[u8]>), b: (&[u8], Option<&[u8]>)) -> Option<Ordering> {
        match (self.orders.keys.compare(a.0, b.0), a.1, b.1) {
            (Ordering::Equal, _, _) if !self.layout.multi => Some(Ordering::Equal),
            (Ordering::Equal, Some(a), Some(b)) => {
                (!self.layout.custom_value_order.is_set()).then(|| self.orders.values.compare(a, b))
            }
            (Ordering::Equal, a, b) => Some(a.is_some().cmp(&b.is_some())),
            (ordering, _, _) => Some(ordering),
        }
        .filter(|_| !self.layout.custom_key_order.is_set())
    }

    pub fn pass_separator(&mut self, separator: Separator<'_>) {
        self.separators
            .push(([separator.prefix, separator.rest].concat(), separator.value.map(<[u8]>::to_vec)));
    }

    /// Takes the entries of the next leaf, and tells what is wrong with them.
    pub fn pass_entries(&mut self, entries: &[Entry<'_>]) -> Option<&'static str> {
        let last = entries.last().map(|entry| (entry.key.to_vec(), entry.value.to_vec()));
        let (before, separators) =
            (std::mem::replace(&mut self.last, last), std::mem::take(&mut self.separators));
        let before = before.as_ref().map(|(key, value)| Entry { key, value, overflow: false });
        let is_below = |a: &Entry<'_>, b| self.compare((a.key, Some(a.value)), b).is_none_or(Ordering::is_lt);
        let first = entries.first()?;
        let separates = |(key, value): &(Vec<u8>, Option<Vec<u8>>)| {
            let separator = (&key[..], value.as_deref());
            before.iter().all(|before| {
                self.compare((before.key, Some(before.value)), separator).is_none_or(Ordering::is_lt)
            }) && self.compare((first.key, Some(first.value)), separator).is_none_or(Ordering::is_ge)
        };
        let neighbours = || before.iter().chain(entries).zip(&entries[usize::from(before.is_none())..]);
        let is_fixed =
            self.layout.multi && (self.layout.fixed_width || self.layout.value_order == OrderKind::Integer);
        if !neighbours().all(|(a, b)| is_below(a, (b.key, Some(b.value)))) {
            Some("its entries are out of order")
        } else if !separators.iter().all(separates) {
            Some("its entries do not agree with the separator above")
        } else if is_fixed && neighbours().any(|(a, b)| a.same_key(b) && a.value.len() != b.value.len()) {
            Some("its duplicates are not of one width")
        } else {
            None
        }
    }
}
