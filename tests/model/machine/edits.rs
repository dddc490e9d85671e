//! Changes to one table.

use std::fmt::Debug;

use mdbx_store::{ErrorKind, Result};

use super::faults::{self, assert_poisoned, guard};
use super::handles::{ByKind, Writer, either, map_kind};
use super::model::{Data, Model, Refusal, owned};
use super::picks::borrowed;
use super::program::{Blob, Edit, Pick, Series};
use super::{cursors, queries};

/// A series stops when it has written about this many pages.
const SERIES_PAGES: usize = 100;

/// Checks that a write failed for one of `refusals`, or succeeded if there are none. The quota may refuse
/// any, and so may an injected failure.
#[track_caller]
pub fn accepted<T: Debug>(result: Result<T>, refusals: &[Refusal]) -> Result<Option<T>> {
    let Err(error) = result else {
        assert_eq!(refusals, [], "the write gave {result:?}");
        return result.map(Some);
    };
    let refusal = match error.kind() {
        ErrorKind::TooLarge { .. } => Refusal::TooLarge,
        ErrorKind::WrongWidth { .. } => Refusal::WrongWidth,
        ErrorKind::OutOfOrder => Refusal::OutOfOrder,
        ErrorKind::QuotaExceeded { .. } => return Ok(None),
        _ => return unless_injected(Err(error)),
    };
    assert!(refusals.contains(&refusal), "expected {refusals:?}, got: {error}");
    Ok(None)
}

/// For a change that not even the quota may refuse. `None` if a codec or a comparator was made to fail.
pub fn unless_injected<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if faults::is_injected(&error) => Ok(None),
        result => result.map(Some),
    }
}

pub fn apply_all(mut table: Writer<'_>, model: &mut Model, edits: &[Edit]) -> Result<()> {
    for edit in edits {
        apply(&mut table, model, edit).inspect_err(|error| {
            if faults::is_io(error) {
                either!(&mut table, table => {
                    assert_poisoned(table.first());
                    assert_poisoned(table.put(&[], &[]));
                    assert_poisoned(table.delete(&[]));
                    assert_poisoned(table.clear());
                });
            }
        })?;
        assert_eq!(either!(&table, table => table.len()), model.len() as u64, "the length after {edit:?}");
    }
    Ok(())
}

fn apply(table: &mut Writer<'_>, model: &mut Model, edit: &Edit) -> Result<()> {
    match (edit, table) {
        (Edit::PutWith(key, value), ByKind::Unique(table)) => {
            let (key, value) = model.entry(key, value);
            let result = guard(|| {
                table.put_with(&key, value.len(), |room| {
                    assert!(room.iter().all(|&byte| byte == 0), "the room to fill is not zeroed");
                    room.copy_from_slice(&value);
                })
            });
            record(result, model, &key, &value)?;
        }
        (Edit::Update(key, value), ByKind::Unique(table)) => {
            let key = model.key(key);
            let value = value.as_ref().map(|value| model.value(&key, value));
            let result = guard(|| {
                table.update(&key, |old, update| {
                    assert_eq!(old.map(Data::from).as_ref(), model.get(&key), "the old value of {key:?}");
                    update.delete();
                    value.as_ref().map_or(Ok(()), |value| update.set(value))
                })
            });
            match value {
                Some(value) => record(result, model, &key, &value)?,
                None => _ = unless_injected(result)?.map(|()| model.remove_ranks(model.key_ranks(&key))),
            }
        }
        (Edit::Put(key, value) | Edit::PutWith(key, value) | Edit::Update(key, Some(value)), table) => {
            let (key, value) = model.entry(key, value);
            put(table, model, &key, &value)?;
        }
        (Edit::Insert(key, value), table) => {
            let (key, value) = model.entry(key, value);
            let result = guard(|| either!(table, table => table.insert(&key, &value)));
            if model.holds(&key, &value) {
                assert_ne!(unless_injected(result)?, Some(true), "inserted {key:?} again");
            } else {
                record(result.map(|is_new| assert!(is_new, "{key:?} is new")), model, &key, &value)?;
            }
        }
        (Edit::Append(key, value), table) => {
            let (key, value) = model.entry(key, value);
            append(table, model, &key, &value)?;
        }
        (Edit::Fill(series), table) => fill(table, model, series)?,
        (Edit::DeleteValue(key, value), ByKind::Multi(table)) => {
            let (key, value) = model.entry(key, value);
            if let Some(deleted) = unless_injected(guard(|| table.delete_value(&key, &value)))? {
                assert_eq!(deleted, model.remove(&key, &value), "{key:?} {value:?}");
            }
        }
        (Edit::DeleteValues(key, span), ByKind::Multi(table)) => {
            let key = model.key(key);
            let bounds = model.value_bounds(&key, span);
            if let Some(count) = unless_injected(guard(|| table.delete_values(&key, borrowed(&bounds))))? {
                assert_eq!(count, model.remove_ranks(model.value_span(&key, &bounds)), "{key:?} {bounds:?}");
            }
        }
        (
            Edit::Delete(key)
            | Edit::Update(key, None)
            | Edit::DeleteValue(key, _)
            | Edit::DeleteValues(key, _),
            table,
        ) => {
            let key = model.key(key);
            if let Some(deleted) = unless_injected(guard(|| either!(table, table => table.delete(&key))))? {
                assert_eq!(deleted, model.remove_ranks(model.key_ranks(&key)) > 0, "deleting {key:?}");
            }
        }
        (Edit::DeleteRange(span), table) => {
            let bounds = model.key_bounds(span);
            let result = guard(|| either!(table, table => table.delete_range(borrowed(&bounds))));
            if let Some(count) = unless_injected(result)? {
                assert_eq!(count, model.remove_ranks(model.key_span(&bounds)), "{bounds:?}");
            }
        }
        (Edit::Thin(keep), table) => thin(table, model, usize::from(*keep).max(1))?,
        (Edit::Pop { first, count }, table) => (0..*count).try_for_each(|_| pop(table, model, *first))?,
        (Edit::Retain(step), table) => retain(table, model, usize::from(*step).max(1))?,
        (Edit::Clear, table) => {
            guard(|| either!(table, table => table.clear()))?;
            model.remove_ranks(0..model.len());
        }
        (Edit::Walk(edits), table) => cursors::walk_editing(table, model, edits)?,
        (Edit::Query(query), table) => {
            queries::ask(map_kind!(table, table => table.as_table())?, model, query)?
        }
    }
    Ok(())
}

/// Puts the entry in the model if the write that gave `result` was right to succeed.
#[track_caller]
fn record(result: Result<()>, model: &mut Model, key: &Data, value: &Data) -> Result<()> {
    if accepted(result, &model.refusals(key, value))?.is_some() {
        model.put(key, value);
    }
    Ok(())
}

fn put(table: &mut Writer<'_>, model: &mut Model, key: &Data, value: &Data) -> Result<()> {
    record(guard(|| either!(table, table => table.put(key, value))), model, key, value)
}

fn append(table: &mut Writer<'_>, model: &mut Model, key: &Data, value: &Data) -> Result<()> {
    let result = guard(|| either!(table, table => table.append(key, value)));
    if model.is_above_all(key, value) {
        return record(result, model, key, value);
    }
    let refusals = [model.refusals(key, value), vec![Refusal::OutOfOrder]].concat();
    accepted(result, &refusals).map(drop)
}

fn fill(table: &mut Writer<'_>, model: &mut Model, series: &Series) -> Result<()> {
    let mut written = 0;
    for index in 0..series.count.min(4000) {
        let advanced = |blob: Blob, stride: i16| {
            Pick::Made(Blob { number: blob.number.wrapping_add(index.wrapping_mul(stride as u16)), ..blob })
        };
        let (key, value) = model
            .entry(&advanced(series.key, series.key_stride), &advanced(series.value, series.value_stride));
        if series.append { append(table, model, &key, &value) } else { put(table, model, &key, &value) }?;
        written += key.len() + value.len();
        if written > SERIES_PAGES * model.page_size {
            break;
        }
    }
    Ok(())
}

fn thin(table: &mut Writer<'_>, model: &mut Model, keep: usize) -> Result<()> {
    let doomed = model.iter().enumerate().filter(|(rank, _)| rank % keep != 0);
    let doomed: Vec<_> = doomed.map(|(_, (key, value))| (key.clone(), value.clone())).collect();
    for (key, value) in doomed {
        let result = guard(|| match table {
            ByKind::Unique(table) => table.delete(&key),
            ByKind::Multi(table) => table.delete_value(&key, &value),
        });
        if let Some(deleted) = unless_injected(result)? {
            assert!(deleted, "{key:?} {value:?} was not found");
            model.remove(&key, &value);
        }
    }
    Ok(())
}

fn pop(table: &mut Writer<'_>, model: &mut Model, first: bool) -> Result<()> {
    let result = guard(
        || either!(table, table => Ok(if first { table.pop_first() } else { table.pop_last() }?.map(owned))),
    );
    if let Some(popped) = unless_injected(result)? {
        let expected = if first { model.iter().next() } else { model.iter().next_back() };
        assert_eq!(popped.as_ref().map(|(key, value)| (key, value)), expected);
        popped.inspect(|(key, value)| _ = model.remove(key, value));
    }
    Ok(())
}

fn retain(table: &mut Writer<'_>, model: &mut Model, step: usize) -> Result<()> {
    let doomed: Vec<_> =
        model.iter().step_by(step).map(|(key, value)| (key.clone(), value.clone())).collect();
    let mut seen = model.iter().enumerate();
    let keep = move |key: &[u8], value: &[u8]| {
        let (rank, expected) = seen.next().expect("there are more entries than in the model");
        assert!((key, value) == (&**expected.0, &**expected.1), "entry {rank} is not {expected:?}");
        !rank.is_multiple_of(step)
    };
    if let Some(count) = unless_injected(guard(|| either!(table, table => table.retain(keep))))? {
        assert_eq!(count, doomed.len() as u64);
        doomed.iter().for_each(|(key, value)| _ = model.remove(key, value));
    }
    Ok(())
}
