//! Whether a snapshot may be the next backup of a directory, and whether it may build on the last.

use crate::error::{Error, ErrorKind, Result};
use crate::page::Meta;

/// What is known when a backup is about to be added.
pub struct Facts<'f> {
    /// The commits of the directory's backups, oldest first.
    pub past: &'f [&'f Meta],
    pub snapshot: &'f Meta,
    /// The database's last commit, as of now.
    pub head: &'f Meta,
    pub place: Place,
}

/// Where the data file is, compared with the one that was last backed up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The directory has no record of the last file.
    Unknown,
    /// It has the same path and inode.
    Same,
    /// It has the same inode under another path.
    Renamed,
    /// It is another file that has taken the last one's path.
    Replacing,
    /// It is another file under another path, and the last one is not to be found from here.
    Elsewhere,
    /// It is another file under another path, and the last one is, or may be, still in its place.
    Beside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The snapshot follows the newest backup in one file's history, as far as the meta records tell.
    Increment,
    /// It is of the same database, which has been restored, compacted or recovered since.
    Full,
    /// The same, but the file itself has gone back in time, as when an older copy was put in its place.
    FullAfterRewind,
    OtherDatabase,
    /// The directory has gone on with another file of this database, which may still be in use.
    Superseded,
    /// A later snapshot of the same file was backed up first.
    Overtaken,
}

pub fn judge(Facts { past, snapshot, head, place }: Facts<'_>) -> Verdict {
    let Some(newest) = past.last() else { return Verdict::Full };
    let (identity, is_in_place) = (snapshot.identity, matches!(place, Place::Same | Place::Replacing));
    // A copy carries a database on only if it has taken its place.
    if !(identity.is_same_database(newest.identity) || is_in_place && identity.has_origin_of(newest.identity))
    {
        return Verdict::OtherDatabase;
    }
    // A file that `cp` has made cannot be told from one that was moved to another disk, and its original may be on another
    // machine. Only a restore, which has an identity of its own, carries a database on under another path.
    if place == Place::Beside || place == Place::Elsewhere && identity == newest.identity {
        return Verdict::Superseded;
    }
    let follows = |meta: &Meta| meta.is_in_history_of(newest) && meta.id >= newest.id;
    if follows(head) && !follows(snapshot) {
        return Verdict::Overtaken;
    }
    if !snapshot.is_in_history_of(newest) {
        let has_been_here = identity != newest.identity && past.iter().any(|meta| meta.identity == identity);
        return if has_been_here && place == Place::Unknown { Verdict::Superseded } else { Verdict::Full };
    }
    let has_forked =
        snapshot.id == newest.id && (snapshot.main, snapshot.catalog) != (newest.main, newest.catalog);
    if snapshot.id < newest.id || has_forked {
        return if place == Place::Renamed { Verdict::Superseded } else { Verdict::FullAfterRewind };
    }
    // Another file with the same identity was made by `cp`, and may have had other commits under the same ids.
    if place == Place::Replacing { Verdict::Full } else { Verdict::Increment }
}

impl Verdict {
    /// Fails if the snapshot has no place in the directory. `last_path` is that of the last file, or empty.
    pub fn require_place(self, last_path: &str) -> Result<()> {
        match self {
            Verdict::Increment | Verdict::Full | Verdict::FullAfterRewind => Ok(()),
            Verdict::OtherDatabase => Err(Error::invalid(
                "these are the backups of another database; give each database its own directory",
            )),
            Verdict::Superseded => {
                let other = if last_path.is_empty() { String::new() } else { format!(", {last_path}") };
                Err(Error::invalid(format!(
                    "these backups have gone on with another file of this database{other}; give this one its own directory, or move it into that one's place"
                )))
            }
            Verdict::Overtaken => Err(ErrorKind::Busy(
                "a newer commit has been backed up here already; an older one needs a directory of its own"
                    .into(),
            )
            .into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;
    use crate::page::{CommitId, Identity, PageSize};

    #[test]
    fn each_kind_of_snapshot_gets_its_verdict() {
        let first = Identity::new(PageSize::DEFAULT);
        let (restored, copy, other) =
            (first.for_successor(), first.for_copy(), Identity::new(PageSize::DEFAULT));
        let at = |identity, lineage, id| Meta { id: CommitId(id), ..Meta::empty(identity, lineage, None) };
        let past = [&at(first, 1, 3), &at(restored, 1, 5)];
        let (here, elsewhere, unknown) = (Place::Same, Place::Elsewhere, Place::Unknown);
        // The snapshot, the head's lineage and id, and where the file is.
        let cases = [
            (at(restored, 1, 5), (1, 5), here, Increment),
            (at(restored, 1, 6), (1, 9), unknown, Increment),
            (at(restored, 1, 6), (1, 6), elsewhere, Superseded),
            (at(restored, 1, 6), (1, 6), Place::Beside, Superseded),
            (at(restored, 1, 6), (1, 6), Place::Renamed, Increment),
            (at(restored, 1, 6), (1, 6), Place::Replacing, Full),
            (at(restored.for_successor(), 1, 1), (1, 1), Place::Beside, Superseded),
            (at(restored, 1, 4), (1, 5), here, Overtaken),
            (at(restored, 0, 9), (1, 5), here, Overtaken),
            (at(restored, 1, 4), (1, 4), here, FullAfterRewind),
            (at(restored, 1, 4), (1, 4), elsewhere, Superseded),
            (at(restored, 2, 4), (2, 4), here, Full),
            (at(restored.for_successor(), 1, 1), (1, 1), elsewhere, Full),
            (at(first, 1, 9), (1, 9), elsewhere, Full),
            (at(first, 1, 9), (1, 9), unknown, Superseded),
            (at(first, 1, 9), (1, 9), here, Full),
            (at(copy, 1, 9), (1, 9), here, Full),
            (at(copy, 1, 9), (1, 9), elsewhere, OtherDatabase),
            (at(other, 1, 9), (1, 9), here, OtherDatabase),
        ];
        for (case, (snapshot, (lineage, id), place, verdict)) in cases.iter().enumerate() {
            let head = &at(snapshot.identity, *lineage, *id);
            let facts = Facts { past: &past, snapshot, head, place: *place };
            assert_eq!(judge(facts), *verdict, "case {case}");
        }
    }
}
