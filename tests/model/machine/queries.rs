//! Reads of one table.

use mdbx_store::{ErrorKind, Multi, Result, Table};

use super::cursors;
use super::faults::Frail;
use super::handles::{ByKind, Reader, either};
use super::model::{Data, Model, owned};
use super::picks::{Bounds, borrowed, scale};
use super::program::{Query, Sort};

/// Compares every entry, and checks that each value is aligned.
pub fn compare_all(table: Reader<'_>, model: &Model) -> Result<()> {
    assert_eq!(either!(table, table => table.len()), model.len() as u64);
    let align = model.shape.align();
    let entries = either!(table, table => table.iter())?.inspect(|entry| {
        let value = entry.as_ref().map_or(&[][..], |(_, value)| value);
        assert!(value.is_empty() || value.as_ptr().addr().is_multiple_of(align), "not aligned to {align}");
    });
    compare(entries, model.iter(), 0)
}

/// Each bit of `ends` in turn says whether the next entry is taken from the back.
#[track_caller]
fn compare<'a>(
    mut found: impl DoubleEndedIterator<Item = Result<(&'a [u8], &'a [u8])>>,
    mut expected: impl DoubleEndedIterator<Item = (&'a Data, &'a Data)>,
    ends: u32,
) -> Result<()> {
    for turn in 0.. {
        let (entry, wanted) = match ends.rotate_right(turn) & 1 {
            0 => (found.next().transpose()?, expected.next()),
            _ => (found.next_back().transpose()?, expected.next_back()),
        };
        if entry != wanted.map(|(key, value)| (&**key, &**value)) {
            panic!("entry {turn} is {:?}, not {wanted:?}", entry.map(owned));
        }
        if entry.is_none() {
            break;
        }
    }
    assert!(found.next().is_none() && found.next_back().is_none(), "the iterator went on after its end");
    Ok(())
}

pub fn ask(table: Reader<'_>, model: &Model, query: &Query) -> Result<()> {
    match (query, table) {
        (Query::Values(key, span, ends), ByKind::Multi(table)) => {
            let key = model.key(key);
            values(table, model, &key, &model.value_bounds(&key, span), *ends)
        }
        (Query::Walk(moves), _) => cursors::walk(table, model, moves),
        _ => either!(table, table => ask_either(table, model, query)),
    }
}

fn ask_either<M>(table: Table<'_, Frail, Frail, M>, model: &Model, query: &Query) -> Result<()> {
    match query {
        Query::Get(key) | Query::Values(key, ..) => {
            let key = model.key(key);
            assert_eq!(table.get(&key)?.map(Data::from).as_ref(), model.get(&key), "get {key:?}");
            assert_eq!(table.contains(&key)?, model.get(&key).is_some(), "contains {key:?}");
        }
        Query::GetMany(keys) => {
            let keys: Vec<_> = keys.iter().map(|key| model.key(key)).collect();
            let found = table.get_many(keys.iter().map(|key| &**key))?;
            let found: Vec<_> = found.into_iter().map(|value| value.map(Data::from)).collect();
            assert_eq!(found, keys.iter().map(|key| model.get(key).cloned()).collect::<Vec<_>>());
        }
        Query::Ends | Query::Walk(_) => {
            assert_eq!(table.first()?.map(owned), model.nth(0));
            assert_eq!(table.last()?.map(owned), model.nth(model.len().wrapping_sub(1)));
            assert_eq!(table.is_empty(), model.len() == 0);
        }
        Query::Range(span, ends) => {
            let bounds = model.key_bounds(span);
            let ranks = model.key_span(&bounds);
            assert_eq!(table.count(borrowed(&bounds))?, ranks.len() as u64, "count {bounds:?}");
            compare(table.range(borrowed(&bounds))?, model.slice(ranks), *ends)?;
        }
        Query::Skip(span, front, back, share) => {
            let bounds = model.key_bounds(span);
            let ranks = model.key_span(&bounds);
            let skip = scale(*share, 0..ranks.len() + 2);
            let (mut found, mut expected) = (table.range(borrowed(&bounds))?, model.slice(ranks));
            (0..*front).for_each(|_| assert_eq!(found.next().is_some(), expected.next().is_some()));
            (0..*back).for_each(|_| assert_eq!(found.next_back().is_some(), expected.next_back().is_some()));
            let (entry, wanted) = match share % 2 {
                0 => (found.nth(skip), expected.nth(skip)),
                _ => (found.nth_back(skip), expected.nth_back(skip)),
            };
            let wanted = wanted.map(|(key, value)| (key.clone(), value.clone()));
            assert_eq!(entry.transpose()?.map(owned), wanted, "skipping {skip} of {bounds:?}");
            assert_eq!(found.clone().count(), expected.size_hint().0, "what is left of {bounds:?}");
            compare(found, expected, u32::from(*share))?;
        }
        Query::Prefix(key, size, ends) => {
            let prefix = model.leading(&model.key(key), *size);
            let found = table.prefix(&*prefix);
            if model.shape.key_order == Sort::Bytes {
                compare(found?, model.iter().filter(|(key, _)| key.starts_with(&prefix)), *ends)?;
            } else {
                assert!(matches!(found.unwrap_err().kind(), ErrorKind::InvalidArgument(_)));
            }
        }
        Query::Nth(share) => {
            let rank = scale(*share, 0..model.len() + 2);
            assert_eq!(table.nth(rank as u64)?.map(owned), model.nth(rank), "nth {rank}");
        }
        Query::Rank(key) => {
            let key = model.key(key);
            let ranks = model.key_ranks(&key);
            assert_eq!(table.rank(&key)?, ranks.start as u64, "rank {key:?}");
            assert_eq!(
                table.below(&key)?.map(owned),
                model.nth(ranks.start.wrapping_sub(1)),
                "below {key:?}"
            );
            assert_eq!(table.above(&key)?.map(owned), model.nth(ranks.end), "above {key:?}");
        }
    }
    Ok(())
}

fn values(
    table: Table<'_, Frail, Frail, Multi>,
    model: &Model,
    key: &Data,
    bounds: &Bounds,
    ends: u32,
) -> Result<()> {
    let (ranks, range) = (model.value_span(key, bounds), borrowed(bounds));
    assert_eq!(table.count_values(key, range)?, ranks.len() as u64, "count {key:?} {bounds:?}");
    let entries = table.values(key, range)?.map(|value| Ok((&**key, value?)));
    compare(entries, model.slice(ranks.clone()), ends)?;

    let mut unpacked = Vec::new();
    for packed in table.packed_values(key, range)? {
        let packed = packed?;
        assert_eq!(packed.as_bytes().len(), packed.width() * packed.count());
        unpacked.extend(
            (0..packed.count()).map(|at| &packed.as_bytes()[at * packed.width()..][..packed.width()]),
        );
    }
    compare(unpacked.into_iter().map(|value| Ok((&**key, value))), model.slice(ranks), 0)?;

    for bound in [&bounds.0, &bounds.1] {
        if let std::ops::Bound::Included(value) | std::ops::Bound::Excluded(value) = bound {
            assert_eq!(table.contains_value(key, value)?, model.holds(key, value), "{key:?} {value:?}");
        }
    }
    Ok(())
}
