//! Working on each table from a thread of its own.

use std::sync::Barrier;
use std::{panic, thread};

use mdbx_store::{Result, WriteTxn};

use super::faults::{self, Ordeal};
use super::handles::Def;
use super::program::{Edit, TABLES};
use super::tables::{Blanks, Tables};
use super::{edits, queries};

type Job<'j> = Box<dyn FnOnce() -> Result<()> + Send + 'j>;

/// A fault that is waiting strikes each thread by that thread's own count.
pub fn run(
    txn: &mut WriteTxn,
    tables: &mut Tables,
    blanks: &Blanks,
    edits: &[Vec<Edit>; TABLES],
) -> Result<()> {
    let (mut split, mut jobs) = (txn.split(), Vec::<Job<'_>>::new());
    for (table, (model, edits)) in tables.iter_mut().zip(edits).enumerate() {
        if !edits.is_empty() {
            if let Some((writer, model)) = blanks.open(table, model, |def| def.claim_write(&mut split))? {
                jobs.push(Box::new(move || edits::apply_all(writer, model, edits)));
            }
        } else if let Some(model) = model {
            let reader = Def::new(table, model.shape).claim_read(&mut split)?;
            jobs.push(Box::new(move || queries::compare_all(reader, model)));
        }
    }
    let (start, ordeal) = (&Barrier::new(jobs.len()), Ordeal::current());
    let mut errors = Vec::new();
    thread::scope(|scope| {
        let threads = Vec::from_iter(jobs.into_iter().map(|job| {
            scope.spawn(move || {
                start.wait();
                ordeal.continued(job)
            })
        }));
        for thread in threads {
            let (result, ordeal) = thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
            ordeal.join();
            errors.extend(result.err());
        }
    });
    // A thread that poisons the transaction stops the others. An error that nothing explains comes first.
    let cause = errors.into_iter().min_by_key(|error| (faults::is_poisoned(error), faults::is_io(error)));
    cause.map_or(Ok(()), Err)
}
