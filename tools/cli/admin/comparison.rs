//! The differences between two versions of a table, whatever their sources and orders.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::ControlFlow;
use std::sync::mpsc::sync_channel;
use std::thread::{self, Scope};

use mdbx_store::{Change, Kind, Multi, ReadTxn, Result, Unique};

use super::content::{Home, Table};

/// Receives each difference, until it breaks.
pub type Report<'r> = dyn FnMut(Change<&[u8], &[u8]>) -> ControlFlow<()> + 'r;

type Pair = (Vec<u8>, Vec<u8>);

/// Reports what turns `old` into `new`. A table that is missing counts as empty.
pub fn compare(old: Option<&Table<'_>>, new: Option<&Table<'_>>, report: &mut Report<'_>) -> Result<()> {
    let (old, new) = match (old, new) {
        (Some(old), Some(new)) => (old, new),
        (Some(old), None) => return old.for_each(&mut |key, value| report(Change::Removed(key, value))),
        (None, Some(new)) => return new.for_each(&mut |key, value| report(Change::Added(key, value))),
        (None, None) => return Ok(()),
    };
    if let (Home::Store(old_txn, a), Home::Store(new_txn, b)) = (&old.home, &new.home)
        && old.is_searchable()
        && (a.is_multi(), a.key_order(), a.value_order()) == (b.is_multi(), b.key_order(), b.value_order())
    {
        let merge = if old.is_multi() { merge::<Multi> } else { merge::<Unique> };
        return merge(old_txn, new_txn, old, report);
    }
    thread::scope(|scope| {
        pair_up([entries(scope, old), entries(scope, new)], old.is_multi() || new.is_multi(), report)
    })
}

/// Compares tables of one known order. Pages that they share are not read.
fn merge<M: Kind>(old: &ReadTxn, new: &ReadTxn, table: &Table<'_>, report: &mut Report<'_>) -> Result<()> {
    for change in new.changes_since(old, table.def::<M>())? {
        if report(change?).is_break() {
            break;
        }
    }
    Ok(())
}

/// Compares tables without knowing their order, which is all that LMDB's files and custom orders allow.
///
/// It takes an entry from each side in turn, and keeps it until its equal comes from the other side. So for tables that
/// are in one order, whichever that is, its memory follows the differences.
fn pair_up(
    mut sides: [impl Iterator<Item = Result<Pair>>; 2],
    is_multi: bool,
    report: &mut Report<'_>,
) -> Result<()> {
    // Each side's value, by what identifies an entry: its key, and among duplicates its value too.
    let mut unmatched = BTreeMap::<Pair, [Option<Vec<u8>>; 2]>::new();
    loop {
        let heads = [sides[0].next().transpose()?, sides[1].next().transpose()?];
        match &heads {
            [None, None] => break,
            [old, new] if old == new => continue,
            _ => {}
        }
        for (side, head) in heads.into_iter().enumerate() {
            let Some((key, value)) = head else { continue };
            match unmatched.entry((key, if is_multi { value.clone() } else { Vec::new() })) {
                Entry::Occupied(other) if other.get()[1 - side].as_ref() == Some(&value) => {
                    drop(other.remove())
                }
                entry => entry.or_default()[side] = Some(value),
            }
        }
    }
    _ = unmatched.iter().try_for_each(|((key, _), values)| {
        report(match values {
            [Some(old), Some(new)] => Change::Changed { key, old, new },
            [Some(old), None] => Change::Removed(key, old),
            [None, Some(new)] => Change::Added(key, new),
            [None, None] => unreachable!("an entry is made with a value"),
        })
    });
    Ok(())
}

/// Reads a table on a thread of its own, since LMDB's files can only be walked from start to end.
fn entries<'s>(scope: &'s Scope<'s, '_>, table: &'s Table<'_>) -> impl Iterator<Item = Result<Pair>> + use<> {
    /// Entries are sent in batches of about this many bytes, since each sending may wake a thread.
    const BATCH_BYTES: usize = 256 << 10;
    let (sender, receiver) = sync_channel(1);
    scope.spawn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let read = table.for_each(&mut |key, value| {
            batch.push(Ok((key.to_vec(), value.to_vec())));
            bytes += size_of::<Pair>() + key.len() + value.len();
            if bytes < BATCH_BYTES {
                return ControlFlow::Continue(());
            }
            bytes = 0;
            sender.send(std::mem::take(&mut batch)).map_or(ControlFlow::Break(()), ControlFlow::Continue)
        });
        batch.extend(read.err().map(Err));
        // The receiver has gone only if the other side failed.
        _ = sender.send(batch);
    });
    receiver.into_iter().flatten()
}
