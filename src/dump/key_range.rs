//! The keys that a dump is limited to.

use std::cmp::Ordering;
use std::ops::Bound;

use crate::tree::Point;

#[derive(Clone, Debug)]
pub(crate) struct KeyRange(pub Bound<Vec<u8>>, pub Bound<Vec<u8>>);

impl KeyRange {
    /// Returns `None` for the range of all keys.
    pub fn new(from: Bound<&&[u8]>, to: Bound<&&[u8]>) -> Option<KeyRange> {
        let is_all = (from, to) == (Bound::Unbounded, Bound::Unbounded);
        (!is_all).then(|| KeyRange(from.map(|key| key.to_vec()), to.map(|key| key.to_vec())))
    }

    /// Whether it ends at the key where it starts, and so holds that key or none in any order.
    pub fn needs_no_order(&self) -> bool {
        matches!(self, KeyRange(Bound::Included(from), Bound::Included(to) | Bound::Excluded(to)) if from == to)
    }

    pub fn contains(&self, key: &[u8], compare: impl Fn(&[u8], &[u8]) -> Ordering) -> bool {
        let is_inside = |bound: &Bound<Vec<u8>>, side| match bound {
            Bound::Included(end) => compare(key, end) != side,
            Bound::Excluded(end) => compare(key, end) == Ordering::reverse(side),
            Bound::Unbounded => true,
        };
        is_inside(&self.0, Ordering::Less) && is_inside(&self.1, Ordering::Greater)
    }

    pub fn start(&self) -> Option<Point<'_>> {
        match &self.0 {
            Bound::Included(key) => Some(Point::before(key)),
            Bound::Excluded(key) => Some(Point::after(key)),
            Bound::Unbounded => None,
        }
    }

    pub fn end(&self) -> Option<Point<'_>> {
        match &self.1 {
            Bound::Included(key) => Some(Point::after(key)),
            Bound::Excluded(key) => Some(Point::before(key)),
            Bound::Unbounded => None,
        }
    }
}
