//! The one error type, and the causes that it can carry.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure: its [cause](Error::kind), and the path, table and key it concerns, where known.
///
/// It displays as one line that includes the cause.
#[derive(Clone)]
pub struct Error(Arc<Detail>);

#[derive(Debug)]
struct Detail {
    kind: ErrorKind,
    path: Option<PathBuf>,
    table: Option<Box<[u8]>>,
    key: Option<Box<[u8]>>,
}

/// The cause of an [`Error`].
#[derive(Debug)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system refused a call. The error keeps its code.
    Io(io::Error),
    /// The file is not a database of any kind that this library knows.
    NotADatabase,
    /// The file belongs to LMDB. It was left untouched.
    LmdbDatabase,
    /// The file is recognised, but its version or one of its features is not supported.
    Unsupported(String),
    /// Stored data failed a checksum or makes no sense.
    #[non_exhaustive]
    Damaged {
        /// The number of the page. The meta pages count as page 0.
        page: u64,
        /// What is wrong with it.
        problem: String,
    },
    /// Someone else uses the database in a way that excludes this call.
    Busy(String),
    /// A closure of `batch` made a call that would wait for that very batch. Nothing was changed.
    Deadlock,
    /// A write was attempted through a read-only environment.
    ReadOnly,
    /// The table does not exist in this transaction.
    TableNotFound,
    /// A table of that name exists already.
    TableExists,
    /// The table was created with other options than those asked for.
    TableMismatch(String),
    /// There is no named snapshot of that name.
    #[non_exhaustive]
    SnapshotNotFound {
        /// The name.
        name: String,
    },
    /// A named snapshot of that name exists already.
    #[non_exhaustive]
    SnapshotExists {
        /// The name.
        name: String,
    },
    /// A compaction or a scrub cannot do its work while there are named snapshots. No entry was changed.
    #[non_exhaustive]
    SnapshotInTheWay {
        /// The name of the oldest.
        name: String,
    },
    /// The table is already lent out by this [`Split`](crate::Split) in a way that conflicts.
    TableClaimed,
    /// The table is in a custom order whose comparator was not supplied.
    #[non_exhaustive]
    OrderMissing {
        /// The stored name of the order.
        name: String,
    },
    /// An argument is past one of the [`Limits`](crate::Limits). Nothing was changed.
    #[non_exhaustive]
    TooLarge {
        /// What was too large.
        field: Field,
        /// Its size.
        size: u64,
        /// The largest size allowed.
        limit: u64,
    },
    /// A key or value does not have a width that the table requires. Nothing was changed.
    #[non_exhaustive]
    WrongWidth {
        /// What had the wrong width.
        field: Field,
        /// Its size in bytes.
        size: u64,
        /// The widths that the table accepts.
        expected: String,
    },
    /// An entry would not sort where the call had to place it. Nothing was changed.
    OutOfOrder,
    /// The write would take the data past its quota. Nothing was changed.
    #[non_exhaustive]
    QuotaExceeded {
        /// The quota in bytes.
        quota: u64,
    },
    /// Every reader slot is in use by a live transaction.
    #[non_exhaustive]
    ReadersFull {
        /// The size of the reader table.
        slots: usize,
    },
    /// An earlier failure left this transaction half changed. It can only be aborted.
    TxnPoisoned,
    /// A sync or a meta write failed, so what is on disk is unknown.
    EnvPoisoned,
    /// The transaction was begun by the parent of this forked process.
    Forked,
    /// A [`Codec`](crate::Codec) could not encode or decode an item.
    Codec(Box<dyn std::error::Error + Send + Sync>),
    /// A line of a dump is malformed, or holds what cannot be stored.
    #[non_exhaustive]
    BadDump {
        /// The number of the line, from 1.
        line: u64,
        /// What is wrong with it.
        problem: String,
    },
    /// An option or argument makes no sense. Nothing was changed.
    InvalidArgument(String),
    /// A backup is missing, cut short or damaged, or is not one at all. The message says which.
    BadBackup(String),
    /// A [`Loader`](crate::Loader) that refuses [repeats](crate::Repeats) met one. Nothing was changed.
    Repeated,
    /// A progress callback asked to stop. Nothing was changed.
    Cancelled,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ErrorKind::Io(error) => write!(f, "{error}"),
            ErrorKind::NotADatabase => write!(f, "not a database"),
            ErrorKind::LmdbDatabase => {
                write!(f, "this is an LMDB database; import it with `mdbx-copy LMDB_DIR NEW_DIR`")
            }
            ErrorKind::Unsupported(message) => write!(f, "{message}"),
            ErrorKind::Damaged { page, problem } => write!(f, "page {page} is damaged: {problem}"),
            ErrorKind::Busy(message) => write!(f, "busy: {message}"),
            ErrorKind::Deadlock => write!(
                f,
                "this thread already holds the database's write transaction, and would wait for it for ever"
            ),
            ErrorKind::ReadOnly => write!(f, "the database is open read-only"),
            ErrorKind::TableNotFound => write!(f, "no such table"),
            ErrorKind::TableExists => write!(f, "the table exists already"),
            ErrorKind::TableMismatch(message) => write!(f, "{message}"),
            ErrorKind::SnapshotNotFound { name } => write!(f, "there is no snapshot {name:?}"),
            ErrorKind::SnapshotExists { name } => write!(f, "the snapshot {name:?} exists already"),
            ErrorKind::SnapshotInTheWay { name } => write!(
                f,
                "the snapshot {name:?} is in the way; delete all snapshots first, or make a compacting copy, which leaves them out"
            ),
            ErrorKind::TableClaimed => write!(f, "the table is already claimed in this split"),
            ErrorKind::OrderMissing { name } => write!(
                f,
                "the custom order `{name}` was not supplied, so the table can be scanned but not searched or changed"
            ),
            ErrorKind::TooLarge { field, size, limit } => {
                write!(f, "{field} is {size}, over the limit of {limit}")
            }
            ErrorKind::WrongWidth { field, size, expected } => {
                write!(f, "{field} is {size}, but this table needs {expected}")
            }
            ErrorKind::OutOfOrder => write!(f, "the entry is out of order"),
            ErrorKind::QuotaExceeded { quota } => write!(f, "the quota of {quota} bytes is used up"),
            ErrorKind::ReadersFull { slots } => write!(f, "all {slots} reader slots are in use"),
            ErrorKind::TxnPoisoned => write!(f, "the transaction failed earlier and must be aborted"),
            ErrorKind::EnvPoisoned => write!(
                f,
                "an earlier write to disk failed; close the database everywhere and reopen it to write again"
            ),
            ErrorKind::Forked => write!(f, "the transaction was inherited through fork; begin a new one"),
            ErrorKind::Codec(cause) => write!(f, "codec: {cause}"),
            ErrorKind::BadDump { line, problem } => write!(f, "line {line}: {problem}"),
            ErrorKind::InvalidArgument(message) => write!(f, "{message}"),
            ErrorKind::Repeated => write!(f, "the entry was given twice, or is in the table already"),
            ErrorKind::Cancelled => write!(f, "cancelled"),
            ErrorKind::BadBackup(message) => write!(f, "{message}"),
        }
    }
}

impl std::error::Error for ErrorKind {}

/// What a size in an error measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Field {
    /// The bytes of a key.
    Key,
    /// The bytes of a value.
    Value,
    /// The bytes of a key and one of its sorted duplicates together.
    Duplicate,
    /// The bytes of a table's name.
    TableName,
    /// The bytes of a custom order's name.
    OrderName,
    /// The number of nested transactions.
    Nesting,
    /// The bytes of a named snapshot's name.
    SnapshotName,
    /// The number of named snapshots.
    Snapshots,
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Field::Key => "the key's length",
            Field::Value => "the value's length",
            Field::Duplicate => "the length of the key and duplicate together",
            Field::TableName => "the table name's length",
            Field::OrderName => "the order name's length",
            Field::SnapshotName => "the snapshot name's length",
            Field::Snapshots => "the number of snapshots",
            Field::Nesting => "the nesting depth",
        })
    }
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The file or directory concerned.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The name of the table concerned, unless it is the main table.
    pub fn table(&self) -> Option<&[u8]> {
        self.0.table.as_deref()
    }

    /// The stored bytes of the key whose entry a [`Codec`](crate::Codec) could not encode or decode, or a
    /// [`Loader`](crate::Loader) could not store.
    pub fn key(&self) -> Option<&[u8]> {
        self.0.key.as_deref()
    }

    /// The operating system's error code, if the cause has one.
    pub fn os_code(&self) -> Option<i32> {
        match self.kind() {
            ErrorKind::Io(error) => error.raw_os_error(),
            _ => None,
        }
    }

    pub(crate) fn is_out_of_room(&self) -> bool {
        self.os_code().is_some_and(crate::os::is_out_of_room)
    }

    /// The error for a [`Codec`](crate::Codec) to return.
    #[cold]
    pub fn codec(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        ErrorKind::Codec(cause.into()).into()
    }

    #[cold]
    pub(crate) fn damaged(page: u64, problem: impl Into<String>) -> Error {
        ErrorKind::Damaged { page, problem: problem.into() }.into()
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Error {
        ErrorKind::InvalidArgument(message.into()).into()
    }

    /// Fails with [`ErrorKind::TooLarge`] if `size` is over `limit`.
    #[inline]
    pub(crate) fn check_size(field: Field, size: usize, limit: usize) -> Result<()> {
        if size > limit {
            return Err(ErrorKind::TooLarge { field, size: size as u64, limit: limit as u64 }.into());
        }
        Ok(())
    }

    /// Names the path, unless one is named already.
    #[cold]
    pub(crate) fn at(mut self, path: &Path) -> Error {
        if let Some(detail) = Arc::get_mut(&mut self.0) {
            detail.path.get_or_insert_with(|| path.to_owned());
        }
        self
    }

    /// Names the table, unless one is named already. `None` is the main table.
    #[cold]
    pub(crate) fn in_table(mut self, name: Option<&[u8]>) -> Error {
        if let (Some(detail), Some(name)) = (Arc::get_mut(&mut self.0), name) {
            detail.table.get_or_insert_with(|| name.into());
        }
        self
    }

    /// Names the key, unless one is named already.
    #[cold]
    pub(crate) fn for_key(mut self, key: &[u8]) -> Error {
        if let Some(detail) = Arc::get_mut(&mut self.0) {
            detail.key.get_or_insert_with(|| key.into());
        }
        self
    }
}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Error {
        Error(Arc::new(Detail { kind, path: None, table: None, key: None }))
    }
}

impl From<io::Error> for Error {
    #[cold]
    fn from(error: io::Error) -> Error {
        ErrorKind::Io(error).into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = self.path() {
            write!(f, "{}: ", path.display())?;
        }
        if let Some(key) = self.key() {
            write_key(f, key)?;
            f.write_str(if self.table().is_some() { " of " } else { ": " })?;
        }
        if let Some(table) = self.table() {
            write!(f, "table {:?}: ", String::from_utf8_lossy(table))?;
        }
        self.kind().fmt(f)
    }
}

/// Shows the start of a key: as text if it is that, and else in hexadecimal.
fn write_key(f: &mut fmt::Formatter<'_>, key: &[u8]) -> fmt::Result {
    const SHOWN: usize = 64;
    match str::from_utf8(key) {
        Ok(text) if !text.contains(char::is_control) => {
            write!(f, "key {:?}", &text[..text.floor_char_boundary(SHOWN)])?
        }
        _ => {
            f.write_str("key 0x")?;
            key.iter().take(SHOWN).try_for_each(|byte| write!(f, "{byte:02x}"))?
        }
    }
    if key.len() > SHOWN { f.write_str("...") } else { Ok(()) }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Error").field(&format_args!("{self}")).finish()
    }
}

impl std::error::Error for Error {}
