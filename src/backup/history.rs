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
    /// Whether the data file has the path, and the inode, of the one that was last backed up, if that is known.
    pub has_same_path: Option<bool>,
    pub has_same_inode: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The snapshot follows the newest backup in one file's history, so equal links lead to equal pages.
    Increment,
    /// It is of the same database, which has been restored, compacted or recovered since.
    Full,
    /// The same, but the file itself has gone back in time, as when an older copy was put in its place.
    FullAfterRewind,
    OtherDatabase,
    /// The directory has gone on with another file of this database.
    Superseded,
    /// A later snapshot of the same file was backed up first.
    Overtaken,
}

pub fn judge(Facts { past, snapshot, head, has_same_path, has_same_inode }: Facts<'_>) -> Verdict {
    let Some(newest) = past.last() else { return Verdict::Full };
    let (identity, is_in_place) = (snapshot.identity, has_same_path == Some(true));
    // A copy carries a database on only if it has taken its place.
    if !(identity.is_same_database(newest.identity) || is_in_place && identity.has_origin_of(newest.identity))
    {
        return Verdict::OtherDatabase;
    }
    let follows = |meta: &Meta| meta.is_in_history_of(newest) && meta.id >= newest.id;
    if follows(head) && !follows(snapshot) {
        return Verdict::Overtaken;
    }
    if !snapshot.is_in_history_of(newest) {
        let has_been_here = identity != newest.identity && past.iter().any(|meta| meta.identity == identity);
        return if has_been_here && !is_in_place { Verdict::Superseded } else { Verdict::Full };
    }
    let has_forked =
        snapshot.id == newest.id && (snapshot.main, snapshot.catalog) != (newest.main, newest.catalog);
    if snapshot.id < newest.id || has_forked {
        return if has_same_path == Some(false) { Verdict::Superseded } else { Verdict::FullAfterRewind };
    }
    // Another file with the same identity was made by `cp`, and may have had other commits under the same ids.
    if has_same_inode == Some(false) { Verdict::Full } else { Verdict::Increment }
}

impl Verdict {
    /// Fails if the snapshot has no place in the directory.
    pub fn require_place(self) -> Result<()> {
        match self {
            Verdict::Increment | Verdict::Full | Verdict::FullAfterRewind => Ok(()),
            Verdict::OtherDatabase => Err(Error::invalid(
                "these are the backups of another database; give each database its own directory",
            )),
            Verdict::Superseded => Err(Error::invalid(
                "these backups have gone on with another file of this database; give this one its own directory",
            )),
            Verdict::Overtaken => {
                Err(ErrorKind::Busy("a newer snapshot has been backed up meanwhile".into()).into())
            }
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
        let (here, elsewhere, unknown) = (Some(true), Some(false), None);
        // The snapshot, the head's lineage and id, and where the file is.
        let cases = [
            (at(restored, 1, 5), (1, 5), here, Increment),
            (at(restored, 1, 6), (1, 9), unknown, Increment),
            (at(restored, 1, 6), (1, 6), elsewhere, Full),
            (at(restored, 1, 4), (1, 5), here, Overtaken),
            (at(restored, 0, 9), (1, 5), here, Overtaken),
            (at(restored, 1, 4), (1, 4), here, FullAfterRewind),
            (at(restored, 1, 4), (1, 4), elsewhere, Superseded),
            (at(restored, 2, 4), (2, 4), here, Full),
            (at(restored.for_successor(), 1, 1), (1, 1), elsewhere, Full),
            (at(first, 1, 9), (1, 9), elsewhere, Superseded),
            (at(first, 1, 9), (1, 9), here, Full),
            (at(copy, 1, 9), (1, 9), here, Full),
            (at(copy, 1, 9), (1, 9), elsewhere, OtherDatabase),
            (at(other, 1, 9), (1, 9), here, OtherDatabase),
        ];
        for (case, (snapshot, (lineage, id), place, verdict)) in cases.iter().enumerate() {
            let head = &at(snapshot.identity, *lineage, *id);
            let facts = Facts { past: &past, snapshot, head, has_same_path: *place, has_same_inode: *place };
            assert_eq!(judge(facts), *verdict, "case {case}");
        }
    }
}
