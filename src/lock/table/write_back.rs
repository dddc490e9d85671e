//! How far the data file has caught up with the logged commits.
//!
//! A commit is *written back* once the file has all its pages and a meta page for it. The newest such commit is pinned, since
//! after a kill the WAL is replayed from there. It moves on by a write-back, under the sync lock, or by a paged commit. That
//! is made only when the commit before it is written back, so the two never run together (invariant 22).

use super::Word;

/// The newest commit that is written back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrittenBack {
    pub id: u64,
    /// Which of the two unsynced meta pages was written last. The next commit's goes to the other.
    pub place: usize,
}

impl WrittenBack {
    /// That of a commit whose unsynced meta page follows this one's.
    pub fn followed_by(self, id: u64) -> WrittenBack {
        WrittenBack { id, place: 1 - self.place }
    }
}

#[derive(Clone, Copy)]
pub struct WriteBackState<'t> {
    written_back: Word<'t>,
    paged: Word<'t>,
    /// The commit that the last write-back was begun for.
    goal: Word<'t>,
    /// Counts each frame once for each write-back that it waits for.
    filled: Word<'t>,
    /// The count as it was when the last finished write-back began.
    emptied: Word<'t>,
    is_wanted: Word<'t>,
    upkeep_time: Word<'t>,
}

impl<'t> WriteBackState<'t> {
    #[inline]
    pub(super) fn new([written_back]: [Word<'t>; 1], words: [Word<'t>; 6]) -> Self {
        let [paged, goal, filled, emptied, is_wanted, upkeep_time] = words;
        WriteBackState { written_back, paged, goal, filled, emptied, is_wanted, upkeep_time }
    }

    /// Starts afresh from a commit that recovery chose or replayed.
    pub fn reset(self, id: u64) {
        self.set_written_back(WrittenBack { id, place: 0 });
        self.paged.set(id);
        [self.goal, self.filled, self.emptied, self.is_wanted].into_iter().for_each(|word| word.set(0));
    }

    #[inline]
    pub fn written_back(self) -> WrittenBack {
        let word = self.written_back.get();
        WrittenBack { id: word >> 1, place: (word & 1) as usize }
    }

    /// Comes once the commit's meta page is written. For a paged commit that is before its publication.
    #[inline]
    pub fn set_written_back(self, written_back: WrittenBack) {
        self.written_back.set(written_back.id << 1 | written_back.place as u64);
    }

    /// The newest commit that has no WAL record. No replay leads past it (invariant 18).
    #[inline]
    pub fn last_paged(self) -> u64 {
        self.paged.get()
    }

    /// Comes before a paged commit writes its meta page.
    #[inline]
    pub fn note_paged(self, id: u64) {
        self.paged.set(id);
    }

    /// Comes as a write-back begins. Returns what to pass to [`note_emptied`](Self::note_emptied) once it is over.
    pub fn begin(self, id: u64) -> u64 {
        self.goal.set(id);
        self.filled.get()
    }

    pub fn note_emptied(self, filled: u64) {
        self.emptied.set(filled);
    }

    /// A frame that was last filled by a later commit than this has been counted for the next write-back.
    #[inline]
    pub fn counted_after(self) -> u64 {
        self.goal.get()
    }

    /// The caller holds the writer lock.
    #[inline]
    pub fn count_filled(self, frames: u64) {
        self.filled.count(frames);
    }

    /// About how many frames hold pages that the file lacks.
    #[inline]
    pub fn waiting_frames(self) -> u64 {
        self.filled.get().saturating_sub(self.emptied.get())
    }

    /// Whether someone waits for the sync lock, so that a write-back should hurry.
    pub fn is_wanted(self) -> bool {
        self.is_wanted.is_set()
    }

    pub fn set_wanted(self, is_wanted: bool) {
        self.is_wanted.set_flag(is_wanted);
    }

    /// When the WAL was made or a checkpoint was last begun, in microseconds since 1970. It only steers sizes and pauses.
    pub fn upkeep_time(self) -> u64 {
        self.upkeep_time.get()
    }

    pub fn note_upkeep(self, time: u64) {
        self.upkeep_time.note(time);
    }
}
