//! Incremental backups: making, listing, verifying, restoring and pruning them. `docs/backup-format.md` has the bytes.
//!
//! A backup is one file, called a *piece* here to tell it from the [`Backup`] that describes it to a user. These hold for
//! every piece:
//!
//! 1. It has exactly the pages and overflow values that its commit links to and its parent's commit does not. Links are
//!    compared whole, and only within one file's history.
//! 2. So writing the pages of a chain to their places, oldest piece first, gives the last piece's commit.
//! 3. Each of its pages that holds links has a [`Node`](node::Node), which lists them and says which piece has the node of each.
//!    The nodes of a chain are its *index*, a skeleton of the last commit that can be read from the top.
//! 4. A node comes after all that it lists.
//!
//! Each rule about a directory of pieces is enforced in one place:
//!
//! | Rule | Where |
//! |---|---|
//! | A directory is one database's history, in the order of its numbers | `history` |
//! | No older backup stands in for the one that was asked for | `directory` |
//! | Only listed backups are removed, and only once enough others are verified | `pruning` |
//! | A prune does not take a file from under a restore | `locks` |
//! | No increment is built on damage for long | `rotation` |

mod assembly;
mod choice;
mod consumer;
mod directory;
mod entry;
mod header;
mod history;
mod index;
mod locks;
mod making;
mod merging;
mod node;
mod placed;
mod pruning;
mod reader;
mod restoring;
mod rotation;
mod source;
mod state;
mod stream;
mod writer;

pub use choice::Choice;
pub use directory::list;
pub use header::Backup;
pub use making::{Target, back_up};
pub use pruning::{Pruned, Retention, prune, retain};
pub use restoring::{NewFile, restore, verify};
pub use stream::{restore_stream, verify_stream};

use crate::error::{Error, ErrorKind};

#[cold]
fn bad(problem: impl Into<String>) -> Error {
    ErrorKind::BadBackup(problem.into()).into()
}
