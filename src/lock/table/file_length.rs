//! What is known of the data file's length, so that a commit need not ask the kernel. All lengths are in bytes.

use super::Word;

#[derive(Clone, Copy)]
pub struct FileLength<'t> {
    at_least: Word<'t>,
    own: Word<'t>,
    reserved: Word<'t>,
    blocks_lag: Word<'t>,
    pack_until: Word<'t>,
    with_blocks: Word<'t>,
}

impl<'t> FileLength<'t> {
    #[inline]
    pub(super) fn new([at_least, own, reserved, blocks_lag, pack_until, with_blocks]: [Word<'t>; 6]) -> Self {
        FileLength { at_least, own, reserved, blocks_lag, pack_until, with_blocks }
    }

    /// The file is at least this long. It is raised after growing and lowered before cutting, so that a death in between
    /// never leaves it too high.
    #[inline]
    pub fn at_least(self) -> u64 {
        self.at_least.get()
    }

    pub fn set_at_least(self, len: u64) {
        self.at_least.set(len);
    }

    /// The engine has made the file no longer than this. It is raised before growing and lowered after cutting, so that a
    /// death in between never leaves it too low.
    pub fn own(self) -> u64 {
        self.own.get()
    }

    pub fn set_own(self, len: u64) {
        self.own.set(len);
    }

    /// Someone else has made the file this long, so it is never cut below that.
    #[inline]
    pub fn reserved(self) -> u64 {
        self.reserved.get()
    }

    pub fn set_reserved(self, len: u64) {
        self.reserved.set(len);
    }

    /// The file is known to have no hole before this. It is raised after allocating, and lowered before cutting or punching.
    #[inline]
    pub fn with_blocks(self) -> u64 {
        self.with_blocks.get()
    }

    pub fn set_with_blocks(self, len: u64) {
        self.with_blocks.set(len);
    }

    /// Whether the filesystem still counted the blocks of the last cut after it was made, as ZFS does.
    pub fn do_blocks_lag(self) -> bool {
        self.blocks_lag.is_set()
    }

    pub fn set_blocks_lag(self, do_lag: bool) {
        self.blocks_lag.set_flag(do_lag);
    }

    /// The time, in seconds since 1970, until which a compaction asks writers to place their pages low.
    #[inline]
    pub fn pack_until(self) -> Option<u64> {
        Some(self.pack_until.get()).filter(|&time| time != 0)
    }

    pub fn set_pack_until(self, time: Option<u64>) {
        self.pack_until.set(time.unwrap_or(0));
    }
}
