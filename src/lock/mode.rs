//! The ways in which a connection can be open.

/// Whether a connection may write, and who keeps its snapshots safe from writers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Reads and writes, through a lock file that it makes if need be.
    Writer,
    /// A writer for `MDB_NOLOCK`. It uses the lock file as usual, but leaves the data file for its caller to lock.
    CallerLockedWriter,
    /// Only reads. If it cannot write the lock file, it keeps writers out instead.
    Reader,
    /// A reader that makes no lock file. If it joins none, it keeps writers out without a descriptor of its own.
    UnlockedReader,
    /// A reader whose caller does any locking. It joins a lock file where it can, and never locks the data file.
    UnprotectedReader,
}

impl Mode {
    #[inline]
    pub fn is_read_only(self) -> bool {
        match self {
            Mode::Writer | Mode::CallerLockedWriter => false,
            Mode::Reader | Mode::UnlockedReader | Mode::UnprotectedReader => true,
        }
    }

    /// Whether the data file is the caller's to lock. Nothing then keeps it from being changed through another lock file.
    #[inline]
    pub fn caller_locks(self) -> bool {
        match self {
            Mode::CallerLockedWriter | Mode::UnprotectedReader => true,
            Mode::Writer | Mode::Reader | Mode::UnlockedReader => false,
        }
    }

    /// Whether the connection makes a missing lock file, and waits for one that is busy.
    pub fn needs_lock_file(self) -> bool {
        match self {
            Mode::Writer | Mode::CallerLockedWriter | Mode::Reader => true,
            Mode::UnlockedReader | Mode::UnprotectedReader => false,
        }
    }
}
