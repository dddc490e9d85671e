//! What a model run does, as plain data. Every value of these types is a valid program: numbers wrap
//! around or are scaled to the limits when the program runs.

/// A database's settings and the steps to take on it.
#[derive(Clone, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub struct Program {
    /// The page size is 4 KiB shifted left by this, modulo 5.
    pub page_shift: u8,
    /// The write budget in pages; `None` for the default.
    pub budget_pages: Option<u8>,
    pub always_verify: bool,
    pub logging: Logging,
    /// The shape that each name gets when a table is created under it. The first is the main table.
    pub shapes: [Shape; TABLES],
    pub steps: Vec<Step>,
}

pub const TABLES: usize = 4;

/// When there is a WAL and a write cache.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Logging {
    /// As by default, which few programs are long enough for.
    Late,
    /// Both from the first commit on.
    Eager {
        /// The WAL has 64 KiB shifted left by this, modulo 6.
        wal_shift: u8,
        /// The most frames; `None` for the default.
        frames: Option<u8>,
    },
}

/// The options of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub struct Shape {
    pub key_order: Sort,
    pub kind: Kind,
    /// Values are aligned to 1 shifted left by this, modulo 7.
    pub align_shift: u8,
    pub whole_separators: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Kind {
    Unique,
    Multi { value_order: Sort, fixed_width: Option<u8> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Sort {
    Bytes,
    Reversed,
    Integer32,
    Integer64,
    /// A custom order that disagrees with all the others, and puts the empty string last.
    Descending,
}

/// A write transaction is open at every step: one begins as soon as the last has ended.
#[derive(Clone, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Step {
    /// Works on a table through one handle, creating it if need be.
    Edit(u8, Vec<Edit>),
    /// Reads a table of the write transaction without creating it.
    Query(u8, Query),
    /// Edits each table on a thread of its own. A table with no edits is read instead.
    Split([Vec<Edit>; TABLES]),
    Rename(u8, u8),
    Remove(u8),
    Nest,
    /// Commits the innermost transaction.
    Commit {
        synced: bool,
    },
    /// Aborts the innermost transaction.
    Abort,
    /// Commits every level, releases all snapshots, closes the database and opens it again.
    Reopen,
    /// Like `Reopen`, but goes on with a copy of the database.
    Copy {
        compact: bool,
    },
    /// Sets a quota of so many pages, or lifts it. Any write that it refuses must change nothing.
    Quota(Option<u8>),
    /// Sets the quota to the pages that the last commit uses, and so many more.
    Tighten {
        spare: u8,
    },
    /// Commits every level, lifts the quota, and leaves so many holes in the file.
    Fragment {
        holes: u16,
    },
    Fail(Fault),
    /// Takes a snapshot of the last commit and keeps it.
    Hold,
    /// Reads a table of a kept snapshot.
    QueryHeld(u8, u8, Query),
    /// Compares all of a kept snapshot and lets it go.
    Release(u8),
    Sync,
    WriteBack,
    Checkpoint,
    /// Like `Reopen`, but goes on with the data file alone, as a killed process would leave it.
    Kill,
    /// Creates so many named snapshots, under the names from `first` on. A greater number has a longer name.
    CreateNamed {
        first: u8,
        count: u8,
    },
    DeleteNamed {
        first: u8,
        count: u8,
    },
    /// Returns to one of the named snapshots, or asks for one that is missing if there is none.
    Restore(u8),
    /// Like `Hold`, for one of the last commit's named snapshots.
    HoldNamed(u8),
    /// Commits every level, and goes on through the other of two connections.
    SwitchConnection,
    /// Commits every level, releases all snapshots, and compacts in place. A named snapshot must prevent that.
    Compact {
        scrub: bool,
    },
}

/// A call that fails within a later change or commit.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub struct Fault {
    pub seam: Seam,
    /// So many calls succeed first.
    pub after: u16,
    /// It then starts over so many times.
    pub repeats: u8,
}

/// The first two poison a transaction. The others must leave it, and its cursors, as they were.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Seam {
    /// A write of pages, or a change of the file's length.
    Disk,
    /// The allocation of a page buffer.
    Memory,
    /// A panic in [`Sort::Descending`].
    Comparator,
    CodecError,
    CodecPanic,
}

#[derive(Clone, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Edit {
    Put(Pick, Pick),
    Insert(Pick, Pick),
    /// A plain put in a table with duplicates, like `Update`.
    PutWith(Pick, Pick),
    /// Replaces the value, or deletes the entry for `None`.
    Update(Pick, Option<Pick>),
    Append(Pick, Pick),
    Fill(Series),
    Delete(Pick),
    /// Deletes the key in a table without duplicates, like `DeleteValues`.
    DeleteValue(Pick, Pick),
    DeleteRange(Span),
    DeleteValues(Pick, Span),
    /// Deletes, one call each, all entries but every `n`th, which leaves pages nearly empty.
    Thin(u8),
    /// Takes entries from the front, or from the back.
    Pop {
        first: bool,
        count: u8,
    },
    /// Deletes every `n`th entry with one call.
    Retain(u8),
    Clear,
    Walk(Vec<CursorEdit>),
    Query(Query),
}

/// Many puts. The number in the key and in the value each advance by their stride.
#[derive(Clone, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub struct Series {
    pub key: Blob,
    pub key_stride: i16,
    pub value: Blob,
    pub value_stride: i16,
    pub count: u16,
    pub append: bool,
}

#[derive(Clone, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Query {
    Get(Pick),
    GetMany(Vec<Pick>),
    Ends,
    /// Each bit of the number says from which end of the iterator to take the next entry.
    Range(Span, u32),
    /// A prefix of at most so many bytes of the key.
    Prefix(Pick, Size, u32),
    Values(Pick, Span, u32),
    /// Skips a share of the range, after taking so many entries from the front and the back. An odd share
    /// is skipped from the back.
    Skip(Span, u8, u8, u16),
    Nth(u16),
    Rank(Pick),
    Walk(Vec<Move>),
}

#[derive(Clone, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Move {
    Current,
    Nth(u16),
    First,
    Last,
    Next,
    Prev,
    Seek(Pick),
    SeekExact(Pick),
    NextKey,
    PrevKey,
    NextValue,
    PrevValue,
    FirstValue,
    LastValue,
    /// Seeks by at most so many leading bytes of the value.
    SeekValue(Pick, Pick, Size),
    SeekValueFrom(Pick, Pick),
    SeekValueExact(Pick, Pick),
}

#[derive(Clone, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum CursorEdit {
    Move(Move),
    Put(Pick, Pick),
    Replace(Pick),
    Delete,
    /// Steps and deletes in turn, up to `count` times.
    Drain {
        forward: bool,
        count: u8,
    },
    /// Steps and replaces in turn, up to `count` times. Each value becomes longer by `growth` times its
    /// alignment, which keeps most duplicates between their neighbours.
    Rewrite {
        forward: bool,
        count: u8,
        growth: i8,
    },
}

#[derive(Clone, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub struct Span(pub std::ops::Bound<Pick>, pub std::ops::Bound<Pick>);

/// A key or a value.
#[derive(Clone, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Pick {
    /// One that is stored, this far through the table's entries, or through the key's values.
    Stored(u16),
    /// A stored one with a zero byte added.
    Longer(u16),
    /// A stored one without its last byte.
    Shorter(u16),
    Literal(Vec<u8>),
    Made(Blob),
}

/// A stem that all blobs share, a number, and a tail, cut to the limit.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub struct Blob {
    /// Starts with a quarter of the number. Neighbours then share the stem but a branch has no common
    /// prefix, so its separators stay long.
    pub grouped: bool,
    pub stem: Size,
    pub number: u16,
    pub tail: Size,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Size {
    Bytes(u8),
    /// So many 255ths of the limit.
    Share(u8),
    /// The limit less so many bytes.
    Under(u8),
    /// So many pages, modulo 20, and so many bytes more.
    Pages(u8, i8),
}
