//! Opens a database for reading, whether it is this store's or LMDB's.

use std::path::Path;

use mdbx_store::LmdbFile;
use mdbx_store::{Env, Error, ErrorKind, Options, Result};

use crate::recovery::open_and_warn;
use crate::snapshot_flag::SnapshotFlag;

pub enum Source {
    Store(Env),
    Lmdb(Box<LmdbFile>),
}

impl Source {
    /// It never creates a database. A path that names a file is a single-file database.
    pub fn open(path: &Path, rescue: bool, unlocked: bool, flag: &SnapshotFlag) -> Result<Source> {
        let is_unknown = |error: &Error| matches!(error.kind(), ErrorKind::NotADatabase | ErrorKind::Io(_));
        let env = match open_and_warn(&Options::new().read_only(true).rescue(rescue).unlocked(unlocked), path)
        {
            Ok(env) => env,
            // The reader of LMDB's files also knows one whose first page is lost, and libmdbx's file name.
            Err(error) if is_unknown(&error) || matches!(error.kind(), ErrorKind::LmdbDatabase) => {
                let file =
                    LmdbFile::open(path).map_err(|other| if is_unknown(&other) { error } else { other })?;
                if flag.snapshot.is_some() {
                    let problem = format!("{}: a database of LMDB has no named snapshots", path.display());
                    return Err(ErrorKind::InvalidArgument(problem).into());
                }
                return Ok(Source::Lmdb(file.into()));
            }
            Err(error) => return Err(error),
        };
        Ok(Source::Store(env))
    }
}
