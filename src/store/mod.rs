//! One opener of a database, and the protocol by which all openers commit, sync and recover.
//!
//! Only this folder and `lock` see the lock file's words and flags. A reader takes a [`Seat`], and a writer a
//! [`Turn`], on which it writes pages and then commits.
//!
//! # States
//!
//! An opener is *alone* while nobody else has the database open. The first opener sets every state afresh, from the
//! slots and from what the last openers left.
//!
//! | State | Means | Set by | Under | After its setter dies |
//! |---|---|---|---|---|
//! | `Head` | the newest published commit | `Turn::commit` | writer lock | stays |
//! | `Asked` above `Answered` | someone waits for the `Bell` to move | `wait_until` | none | the next commit rings once, and clears it |
//! | `Committing` | a slot may hold the commit after the head | `Turn::commit` | writer lock | the next writer or closer publishes that commit, and clears it |
//! | `Durable`, `DurablePages` | the commit on disk, its slot and its size; a pin | `confirm_durable` | sync lock | stays |
//! | `Fallback` | the commit in the other durable slot; a pin | `confirm_durable` | sync lock | stays |
//! | `Syncing` | the other durable slot is written and not synced | `write_durable` | sync lock | the lock's next holder syncs, and clears it |
//! | `SyncPin` | the commit that is being synced; a pin | `with_pinned_head` | sync lock | the lock's next holder clears it |
//! | `Sealed` | both durable slots hold this commit | `close`, `repair` | sync lock | stays until a durable slot is written |
//! | `Poisoned` | a sync or a slot write failed | `or_poison` | any | stays until the next first opener |
//! | `Unsynced` | bytes written since the last sync | `Turn::note_written` | writer lock | stays until the next sync |
//! | `FileLen` | the file is at least this long | `Turn::grow`, `trim` | writer lock | stays, since it is never too high |
//! | `Repaired` | the slots agree with the head | `repair` | opening lock | the next opener that may write repairs |
//! | `RolledBack` | recovery rejected a commit or a slot | `choose_head` | alone | stays; `repair` renews the lineage |
//! | `Rescued` | the head is not whole, so only rescues may join | `choose_head` | alone | stays |
//! | `PathSynced` | the file's name is on disk | `open` | opening lock | the next opener that may write syncs the names |

mod config;
mod length;
mod location;
mod opener;
mod opening;
mod recovery;
mod seats;
mod slots;
mod sync;
mod timer;
mod trees;
mod turn;
mod view;
mod waiting;

pub use config::{Access, Config, Durability};
pub use location::Location;
pub use opener::Store;
pub use recovery::Recovery;
pub use seats::Seat;
pub use trees::{Role, catalog_entry, trees};
pub use turn::Turn;

pub use crate::lock::{Reader, Wait};
