//! One connection of a database, and the protocol by which all connections commit, sync and recover.
//!
//! Only this folder and `lock` see the lock file's words and flags. A reader takes a [`Seat`], and a writer a
//! [`Turn`], on which it writes pages and then commits.
//!
//! # States
//!
//! A connection is *alone* while nobody else has the database open. The first connection sets every state afresh, from the
//! slots and from what the last connections left.
//!
//! | State | Means | Set by | Under | After its setter dies |
//! |---|---|---|---|---|
//! | `Head` | the newest published commit | `Turn::commit` | writer lock | stays |
//! | `Asked` above `Answered` | someone waits for the `Bell` to move | `wait_until` | none | the next commit rings once, and clears it |
//! | `Committing` | a slot may hold the commit after the head | `Turn::commit` | writer lock | the next writer or closer publishes that commit, rings, and clears it |
//! | `Durable`, `DurablePages` | the commit on disk, its slot and its size; a pin | `confirm_durable` | sync lock | stays |
//! | `Fallback` | the commit in the other synced meta page; a pin | `confirm_durable` | sync lock | stays |
//! | `LogTail` | the WAL may be reused up to here | `confirm_durable` | sync lock | the lock's next holder sets it from the named slot |
//! | `Logging` | this commit's record may be in the WAL | `Turn::commit` | writer lock | the next writer erases the record, unless it finds the slot |
//! | `Logged` | this commit's record is on disk | `Turn::commit` | writer lock | stays |
//! | `Syncing` | the other synced meta page is written and not synced | `replace_other_slot` | sync lock | the lock's next holder syncs, and clears it |
//! | `SyncPin` | the commit that is being synced; a pin | `with_pinned_head` | sync lock | the lock's next holder clears it |
//! | `Sealed` | both synced meta pages hold this commit | `close`, `repair` | sync lock | stays until a synced meta page is written |
//! | `Poisoned` | a sync, or the write of a slot or a record, failed | `or_poison` | any | stays until the next first connection |
//! | `Unsynced`, `Flushed` | bytes written since the last sync, and before it since `Durable` | `Turn::note_written`, `sync_pages` | writer lock, sync lock | stays until the next sync |
//! | `FileLen` | the file is at least this long | `Turn::grow`, `trim` | writer lock | stays, since it is never too high |
//! | `PackUntil` | a compaction is under way, until this time | `ask_to_pack_low` | none | the first writer after that time clears it |
//! | `OwnLen`, `Reserved` | the engine made the file at most this long, and someone else this long | `Turn::grow`, `trim` | writer lock | stays, since `OwnLen` is never too low |
//! | `BlocksLag` | the file's block count is no sign of a reservation | `trim` | writer lock | stays until the next cut |
//! | `Failed` | the last connections were poisoned, so the cache may hold what the disk lacks | `choose_head` | alone | stays until `repair`, whatever the boot id |
//! | `Repaired` | the slots agree with the head | `repair` | opening lock | the next connection that may write repairs, or on a full disk its first write |
//! | `Found` | the slots as recovery found them, so that a change through another lock file shows | `choose_head` | alone | stays until a repair begins |
//! | `Abandoned` | the data file has gone on without this lock file | `take_name` | opening lock | stays |
//! | `RecoveredFrom`, `NewestFound`, `DamagedSlots` | what recovery found, for every connection to report | `choose_head` | alone | stays |
//! | `IdsMayRepeat` | recovery may have lost or replayed commits | `choose_head` | alone | stays; `repair` renews the lineage |
//! | `Lost` | this commit was published in this boot, and is damaged | `choose_head` | alone | stays |
//! | `Owed` | the WAL leads to this commit | `choose_head` | alone | stays; it is met once `repair` has published that commit |
//! | `Damage` | an acknowledged commit is damaged, so nobody may write | `choose_head` | alone | stays |
//! | `Rescued` | the head is not whole, so only rescues may join | `choose_head` | alone | stays |
//! | `PathSynced` | the file's name is on disk | `open` | opening lock | the next connection that may write syncs the names |

mod activity;
mod checkpoint;
mod closing;
mod config;
mod holes;
mod length;
mod location;
mod opener;
mod opening;
mod recovery;
mod rejoining;
mod repair;
mod replay;
mod room;
mod route;
mod seats;
mod shrinking;
mod slots;
mod sync;
mod timer;
mod trees;
mod turn;
mod view;
mod vigil;
mod waiting;
mod wal;

pub use activity::{Counts, Holder, LongWait, Opener};
pub use config::{Access, Config, Durability};
pub use location::{Location, lock_path};
pub use opener::Store;
pub use recovery::Recovery;
pub use replay::Replay;
pub use route::{Outline, Route, Upkeep, WalPolicy};
pub use seats::Seat;
pub use shrinking::CutBan;
pub use trees::{Role, catalog_entry, trees};
pub use turn::Turn;

pub use crate::lock::{Edition, Reader, Wait};
