//! Choosing split points: where to cut a list of entries or children that is too long for one page.

use std::ops::Range;

use crate::page::{BranchSizer, Child, Entry, Fill, LeafSizer, PageSize, Shape, Trend, common_prefix};

/// A boundary between unrelated keys is worth an uneven cut if its separator is this much shorter.
const NATURAL_GAIN: usize = 4;

/// Cuts entries into leaves. `arrival` is the position of a new entry, and the trend that it continues.
pub fn leaves(
    entries: &[Entry<'_>],
    shape: Shape,
    size: PageSize,
    arrival: Option<(usize, Trend)>,
) -> Vec<Range<usize>> {
    let sizes = |order: &mut dyn Iterator<Item = &Entry<'_>>, limit: usize| {
        let (mut sizer, mut previous) = (LeafSizer::new(shape), None::<&Entry<'_>>);
        let mut sizes = Vec::with_capacity(entries.len());
        for entry in order {
            let same_key = shape.multi && previous.is_some_and(|previous| previous.same_key(entry));
            match sizer.add(entry.key.len(), entry.value.len(), same_key) {
                used if used <= limit => sizes.push(used),
                _ => break,
            }
            previous = Some(entry);
        }
        sizes
    };
    let cumulative = sizes(&mut entries.iter(), usize::MAX);
    let total = cumulative.last().copied().unwrap_or(0);
    if total <= size.bytes() {
        return std::iter::once(0..entries.len()).collect();
    }
    let at_share = |percent: usize| cumulative.partition_point(|&used| used <= total * percent / 100);
    let middle = at_share(50);
    let wanted = match arrival {
        Some((at, Trend::Ascending)) => at + 1,
        Some((at, Trend::Descending)) if at < middle => at + 1,
        _ => natural_boundary(entries, shape, middle.max(1), at_share(20).max(1)..at_share(80) + 1),
    };
    let reach = |start: usize| match start {
        0 => cumulative.partition_point(|&used| used <= size.bytes()),
        _ => start + sizes(&mut entries[start..].iter(), size.bytes()).len(),
    };
    let last_start = entries.len() - sizes(&mut entries.iter().rev(), size.bytes()).len();
    page_ranges(entries.len(), 1, wanted, reach, last_start)
}

/// Cuts entries into leaves that all have this fill, but for the last.
pub fn filled_leaves(entries: &[Entry<'_>], shape: Shape, size: PageSize, fill: Fill) -> Vec<Range<usize>> {
    let (mut cuts, mut start, mut sizer) = (Vec::new(), 0, LeafSizer::new(shape));
    for (at, entry) in entries.iter().enumerate() {
        let same_key = shape.multi && at > start && entries[at - 1].same_key(entry);
        let (key_len, value_len) = (entry.key.len(), entry.value.len());
        let used = sizer.add(key_len, value_len, same_key);
        if at > start && !fill.admits(used, value_len + if same_key { 0 } else { key_len }, size.bytes()) {
            cuts.push(start..at);
            (start, sizer) = (at, LeafSizer::new(shape));
            sizer.add(key_len, value_len, false);
        }
    }
    cuts.push(start..entries.len());
    cuts
}

/// The cut nearest to `middle` that does not separate a family of keys, or else `middle`.
fn natural_boundary(entries: &[Entry<'_>], shape: Shape, middle: usize, window: Range<usize>) -> usize {
    let shared = |at: usize| match (&entries[at - 1], &entries[at]) {
        (left, right) if shape.multi && left.same_key(right) => usize::MAX,
        (left, right) => common_prefix(left.key, right.key),
    };
    let Some(limit) = entries.get(middle).and_then(|_| shared(middle).checked_sub(NATURAL_GAIN)) else {
        return middle;
    };
    let boundaries = window.filter(|&at| at < entries.len() && shared(at) <= limit);
    boundaries.min_by_key(|at| at.abs_diff(middle)).unwrap_or(middle)
}

/// Cuts children into branches of at least two, as near to `wanted` as they fit.
pub fn branches(children: &[Child], shape: Shape, size: PageSize, wanted: usize) -> Vec<Range<usize>> {
    let fitting = |separators: &mut dyn Iterator<Item = &Child>| {
        let mut sizer = BranchSizer::new(shape);
        1 + separators.take_while(|child| sizer.add(child) <= size.bytes()).count()
    };
    let reach = |start: usize| start + fitting(&mut children[start + 1..].iter());
    let last_start = children.len() - fitting(&mut children[1..].iter().rev());
    page_ranges(children.len(), 2, wanted, reach, last_start)
}

/// Cuts `len` items into pages of at least `least`, with a cut as near to `wanted` as they fit.
///
/// `reach` returns the end of the fullest page from a start, and `last_start` is the start of the fullest last
/// page. Any `2 * least - 1` items fit a page.
fn page_ranges(
    len: usize,
    least: usize,
    wanted: usize,
    reach: impl Fn(usize) -> usize,
    last_start: usize,
) -> Vec<Range<usize>> {
    let mut ranges = Vec::with_capacity(2);
    let mut start = 0;
    while start < last_start {
        let (earliest, latest) = (last_start.max(start + least), reach(start).min(len - least));
        let end = wanted.max(earliest).min(latest).max(start + 1);
        ranges.push(start..end);
        start = end;
    }
    ranges.push(start..len);
    ranges
}
