//! Which backup a user asks for.

use std::time::SystemTime;

use super::bad;
use super::piece_header::Header;
use crate::error::Error;

/// Picks one of several backups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Choice {
    /// The last one made.
    #[default]
    Newest,
    /// The one of this [number](Backup::number).
    Number(u64),
    /// The newest one of exactly this commit.
    Commit(u64),
    /// The newest one that was begun no later than this. It is an error if a clock that jumped leaves that in doubt.
    At(SystemTime),
}

impl Choice {
    pub(super) fn admits(self, header: &Header) -> bool {
        match self {
            Choice::Newest => true,
            Choice::Number(number) => header.number == number,
            Choice::Commit(id) => header.meta.id.0 == id,
            Choice::At(time) => header.time() <= time,
        }
    }

    pub(super) fn not_found(self) -> Error {
        bad(match self {
            Choice::Newest => "there is no backup".into(),
            Choice::Number(number) => format!("there is no backup {number}"),
            Choice::Commit(id) => format!("no backup is of commit {id}"),
            Choice::At(_) => "no backup is as old as that".into(),
        })
    }
}

/// For a time that lies after that of backup `later`, and before that of an earlier backup.
pub(super) fn clock_jumped(earlier: u64, later: u64) -> Error {
    bad(format!(
        "backup {later} has an earlier time than backup {earlier}, so a clock was wrong; go by their numbers"
    ))
}

pub(super) fn missing_at_that_time(number: u64) -> Error {
    bad(format!("backup {number} is missing, and may be the one of that time"))
}
