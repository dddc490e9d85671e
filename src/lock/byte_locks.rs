//! The bytes of both files that carry the kernel's locks. Only the locks matter, and not what those bytes hold.

/// Bytes of the lock file.
pub mod lock_file {
    /// Shared by every connection. LMDB uses byte 0 in the same way, so its tools see that the files are in use.
    pub const PRESENT: u64 = 0;
    /// The opening lock, which a connection holds until it has finished opening.
    pub const OPENING: u64 = 1;
    /// Shared by the writers whose caller locks the data file.
    pub const CALLER_LOCKED_WRITER: u64 = 2;
    /// The sync lock.
    pub const SYNC: u64 = 3;
    /// Shared by the connections that are writing to the WAL.
    pub const LOGGING: u64 = 4;
    /// Shared by the connections that lock the data file too.
    pub const LOCKING: u64 = 5;
    /// No connection locks it, so whoever does has locked the whole file.
    pub const UNUSED: u64 = 6;
    /// Shared by the connections that are running a scrub.
    pub const SCRUBBING: u64 = 7;
    /// Shared by the observers, which are the readers that may not write the lock file.
    pub const OBSERVING: u64 = 8;
    /// Shared by those who wait for the opening lock. Observers share that lock, and could otherwise keep it taken for ever.
    pub const WANTS_OPENING: u64 = 9;
    /// The bytes by which observers tell operators who they are, and what they are doing.
    pub const NAMES: std::ops::Range<u64> = 1 << 61..1 << 62;
    /// The bytes by which observers pin commits.
    pub const PINS: std::ops::Range<u64> = 1 << 50..1 << 51;

    /// Every other byte stands for a commit, since the kernel would join the locks on adjacent ones.
    pub fn pin(id: u64) -> u64 {
        PINS.start + 2 * id
    }

    pub fn pinned_by(byte: u64) -> u64 {
        (byte - PINS.start) / 2
    }

    /// Each connection holds the byte of its number, which shows that it is alive. These lie far past the process IDs at
    /// which LMDB locks.
    pub fn alive(owner: u16) -> u64 {
        (1 << 32) + u64::from(owner)
    }
}

/// Bytes of the data file. All are locked shared, so that a reader needs no right to write it.
pub mod data_file {
    /// Held by the connections of a lock file. It exposes a second lock file for the same data.
    pub const HAS_LOCK_FILE: u64 = 0;
    /// Held by writers.
    pub const MAY_WRITE: u64 = 1;
    /// Held by the readers that have no lock file, and keep writers out.
    pub const FROZEN: u64 = 2;
    /// No connection locks it, so whoever does has locked the whole file.
    pub const UNUSED: u64 = 3;
}
