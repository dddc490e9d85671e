//! An external merge sort of a table's entries, for loading them in any order.
//!
//! Entries collect in a *batch* in memory. A batch that has used up its share of the write budget is sorted, and written
//! to the *spill file* as a *run*. At the end the runs are merged. The sort is stable: equal entries come out in the order in
//! which they arrived, and the caller's [`Repeats`] then chooses among them.
//!
//! Each file uses only those above it.
//!
//! | File | Job |
//! |---|---|
//! | `record` | an entry's bytes in a batch or a run, and the order of records |
//! | `batch` | the entries in memory, and sorting them |
//! | `spill` | the spill file: runs and long values, each with checksums |
//! | `merge` | reading several runs as one |
//! | `runs` | which runs are merged, and when |
//! | `repeats` | keeping one of several equal entries |
//! | `sorter` | [`Sorter`], which takes the entries, and [`Sorted`], which gives them back |

mod batch;
mod merge;
mod record;
mod repeats;
mod runs;
mod sorter;
mod spill;

pub use record::RecordOrder;
pub use repeats::Repeats;
pub use sorter::{Sorted, Sorter};
pub use spill::SpillSite;
