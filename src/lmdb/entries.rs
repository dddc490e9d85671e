//! Hands the entries of an LMDB table to a caller, each only once it is known that no writer had overwritten its page.

use std::ops::ControlFlow;

use super::format::{Snapshot, Tree};
use crate::error::{ErrorKind, Result};

/// A confirmation reads the meta pages, so one serves for about this many bytes of entries.
const BATCH_BYTES: usize = 256 << 10;

type Visit<'v> = dyn FnMut(&[u8], &[u8]) -> ControlFlow<()> + 'v;

pub(super) fn for_each(snapshot: &Snapshot, tree: &Tree, visit: &mut Visit<'_>) -> Result<()> {
    let mut batch = Batch::default();
    let walked = snapshot.walker().walk(tree, &mut |key: &[u8], value: &[u8]| {
        batch.push(key, value);
        if batch.size() < BATCH_BYTES {
            return Ok(());
        }
        snapshot.confirmed(|| Ok(()))?;
        // Only an error ends a walk.
        batch.drain(visit).continue_value().ok_or_else(|| ErrorKind::Cancelled.into())
    });
    match walked {
        Err(error) if matches!(error.kind(), ErrorKind::Cancelled) => Ok(()),
        walked => snapshot.confirmed(|| walked).map(|_| _ = batch.drain(visit)),
    }
}

/// Entries that wait for a confirmation.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    /// The lengths of each key and value in `bytes`.
    lengths: Vec<(usize, usize)>,
}

impl Batch {
    fn push(&mut self, key: &[u8], value: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.lengths.push((key.len(), value.len()));
    }

    fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.lengths[..])
    }

    fn drain(&mut self, visit: &mut Visit<'_>) -> ControlFlow<()> {
        let mut rest = &self.bytes[..];
        for (key_len, value_len) in self.lengths.drain(..) {
            let entry;
            (entry, rest) = rest.split_at(key_len + value_len);
            visit(&entry[..key_len], &entry[key_len..])?;
        }
        self.bytes.clear();
        ControlFlow::Continue(())
    }
}
