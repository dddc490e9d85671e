//! Which data file, and which boot of the machine, a lock table is of.

use super::Word;

/// The last byte is the version of the table's layout.
/// Its digit must change whenever a word of the table moves or changes its meaning.
const MAGIC: u64 = u64::from_le_bytes(*b"MDBXLCK6");

/// Reads the number of reader slots from the start of a lock file, whichever layout's it is.
pub fn stated_reader_slots([magic, reader_slots]: [u64; 2]) -> Option<u64> {
    (magic << 8 == MAGIC << 8).then_some(reader_slots)
}

/// What tells one data file from another that has taken its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileMarks {
    pub uuid: u128,
    pub inode: u64,
}

pub struct Identity<'t> {
    magic: Word<'t>,
    reader_slots: Word<'t>,
    uuid: [Word<'t>; 2],
    inode: Word<'t>,
    boot: Word<'t>,
    device: Word<'t>,
    is_abandoned: Word<'t>,
}

impl<'t> Identity<'t> {
    pub(super) fn new(
        [magic, reader_slots, low, high, inode, boot, device, is_abandoned]: [Word<'t>; 8],
    ) -> Self {
        Identity { magic, reader_slots, uuid: [low, high], inode, boot, device, is_abandoned }
    }

    /// Returns the data file that the table is of, or `None` if no connection of this layout has filled it in.
    pub fn file(&self) -> Option<FileMarks> {
        let [low, high] = self.uuid.map(|word| u128::from(word.get()));
        (self.magic.get() == MAGIC).then(|| FileMarks { uuid: high << 64 | low, inode: self.inode.get() })
    }

    /// Whether the table was filled in by a connection of this layout, which mapped this many reader slots.
    pub fn fits(&self, reader_slots: usize) -> bool {
        self.magic.get() == MAGIC && self.reader_slots.get() == reader_slots as u64
    }

    pub fn boot(&self) -> u64 {
        self.boot.get()
    }

    /// The data file's device. A copy of the disk that is mounted elsewhere has the same inode numbers.
    pub fn device(&self) -> u64 {
        self.device.get()
    }

    /// Makes the table this file's. The first connection calls it last, once all other parts are filled in.
    pub fn claim(&self, file: FileMarks, device: u64, boot: u64, reader_slots: usize) {
        self.uuid[0].set(file.uuid as u64);
        self.uuid[1].set((file.uuid >> 64) as u64);
        self.inode.set(file.inode);
        self.device.set(device);
        self.boot.set(boot);
        self.reader_slots.set(reader_slots as u64);
        self.is_abandoned.set_flag(false);
        self.magic.set(MAGIC);
    }

    /// Whether the lock file has been unlinked, and its data file has gone on with another.
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.is_set()
    }

    pub fn abandon(&self) {
        self.is_abandoned.set_flag(true);
    }
}
