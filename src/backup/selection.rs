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
    /// The one of this [number](super::Backup::number).
    Number(u64),
    /// The newest one of exactly this commit. It is an error if a later backup, which may be of the same commit id, is
    /// missing or unreadable.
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

/// Fails if the last of these backups, each a number and a time, is dated before an earlier one. It was then made at an
/// unknown time, which may be long after the one that it shows.
pub(super) fn require_trusted_time(
    backups: impl IntoIterator<Item = (u64, SystemTime)>,
) -> Result<(), Error> {
    let backups = Vec::from_iter(backups);
    let Some(&(last, time)) = backups.last() else { return Ok(()) };
    backups
        .iter()
        .find(|earlier| earlier.1 > time)
        .map_or(Ok(()), |earlier| Err(clock_jumped(earlier.0, last)))
}

/// Commit ids are used again after a restore, so a later backup may hold other data under the id of backup `found`.
pub(super) fn commit_in_doubt(found: u64, cause: impl std::fmt::Display) -> Error {
    bad(format!(
        "backup {found} is of that commit, but a later one may have other data under the same id ({cause}); choose by number"
    ))
}
