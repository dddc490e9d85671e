//! Sorts whose callers share the compiled code. The stable ones sort indexes, for which they allocate, and then move the items.

use std::cmp::Ordering;
use std::ops::Range;

/// A stable sort.
pub fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    let order = order_by(items.len(), &|a, b| compare(&items[a], &items[b]));
    permute(order, &mut |a, b| items.swap(a, b));
}

/// A stable sort.
pub fn sort_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    sort_by(items, |a, b| key(a).cmp(&key(b)));
}

/// A stable sort that asks for each key once, and is quicker than [`sort_by_key`] on long lists.
pub fn sort_by_number<T>(items: &mut [T], key: impl Fn(&T) -> u64) {
    let order = order_by_number(items.len(), &|index| key(&items[index]));
    permute(order, &mut |a, b| items.swap(a, b));
}

/// Sorts ranges by their starts. It does not allocate, and is not stable.
pub fn sort_ranges(ranges: &mut [Range<u64>]) {
    ranges.sort_unstable_by_key(|range| range.start);
}

fn order_by(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order = Vec::from_iter(0..len);
    order.sort_by(|&a, &b| compare(a, b));
    order
}

fn order_by_number(len: usize, key: &dyn Fn(usize) -> u64) -> Vec<usize> {
    let mut keyed = Vec::from_iter((0..len).map(|index| [key(index), index as u64]));
    keyed.sort_unstable();
    keyed.iter().map(|&[_, index]| index as usize).collect()
}

/// Moves the item at `order[place]` to each place, one cycle at a time. A place that is done names itself.
fn permute(mut order: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..order.len() {
        let mut place = start;
        loop {
            let source = std::mem::replace(&mut order[place], place);
            if source == start {
                break;
            }
            swap(place, source);
            place = source;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_stable_sorts_agree_with_std(mut items in vec((0..20u64, any::<u8>()), 0..100)) {
            let (mut by_key, mut by_number) = (items.clone(), items.clone());
            sort_by_key(&mut by_key, |item| item.0);
            sort_by_number(&mut by_number, |item| item.0);
            items.sort_by_key(|item| item.0);
            prop_assert_eq!(&by_key, &items);
            prop_assert_eq!(&by_number, &items);
        }
    }
}
