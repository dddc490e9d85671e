//! What processes agree on through the lock file: the head, the pins, and who may write or sync.

mod bell;
mod board;
mod gate;
mod joining;
mod line;
mod opener;
mod writer;

use std::sync::atomic;

pub use board::{Durable, Edition, Flag, Reader, Word};
pub use gate::Wait;
pub use joining::{Access, MOST_SEATS, Site};
pub use opener::{Board, Locks};

/// The most connections that are listed.
const ROSTER_WORDS: usize = 512;
