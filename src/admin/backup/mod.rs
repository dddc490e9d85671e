//! Incremental backups: making, listing, verifying, restoring and pruning them. `docs/backup-format.md` has the bytes.
//!
//! A backup is one file, here called a *piece*. These hold for every piece:
//!
//! 1. It has exactly the pages and large values that its commit links to and its parent's commit does not. Links are
//!    compared whole. Commit ids, lineage and UUID play no part, so no change of history can mislead it.
//! 2. So writing the pages of a chain to their places, oldest piece first, gives the last piece's commit.
//! 3. Each of its pages that holds links has a [`Node`](node::Node), which lists them and says which piece has the node of each.
//!    The nodes of a chain are its *index*, a skeleton of the last commit that can be read from the top.
//! 4. A node comes after all that it lists.

mod assembly;
mod header;
mod index;
mod making;
mod node;
mod placed;
mod pruning;
mod reader;
mod restoring;
mod shelf;
mod source;
mod writer;

pub use header::Backup;
pub use making::{Target, back_up};
pub use pruning::prune;
pub use restoring::{NewFile, restore, restore_stream, verify, verify_stream};
pub use shelf::{Choice, list};

use crate::error::{Error, ErrorKind};

#[cold]
fn bad(problem: impl Into<String>) -> Error {
    ErrorKind::BadBackup(problem.into()).into()
}
