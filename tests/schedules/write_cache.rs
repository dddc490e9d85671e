//! Frames and write-backs: a snapshot finds each of its pages, in a frame or in the file, for as long as it lasts.
//!
//! The steps are those of `store/write_cache.rs`, `store/write_back.rs` and `store/reader_table.rs`. Each commit has a *root*,
//! which the next one replaces. Commit 2 also makes a page that all later ones keep.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use loom::thread::{self, JoinHandle};

use crate::atomic::Ordering::Relaxed;
use crate::atomic::{AtomicU64, Fault, dies_after};
use crate::index::{Frame, Index};
use crate::machine::{Machine, assert_caught, explore, explore_deaths};

const WRONG: &str = "a snapshot read another page than its own";
const FRAMES: usize = 3;
const PAGES: usize = 6;
const KEPT: Link = Link { page: 1, birth: 2 };

#[derive(Clone, Copy, PartialEq)]
enum Mistake {
    /// A reader believes a write-back of a later commit than its own.
    TrustsAnyWriteBack,
    /// Frames are released before the write-back is announced.
    ReleasesEarly,
    /// A write-back takes the commit that it pinned for the tip.
    IgnoresNewCommits,
    /// A frame is reused once it is released, whoever is reading.
    IgnoresReaders,
    /// A page that goes to the file keeps its entry.
    KeepsTheEntry,
    /// A search without a link takes any frame that it finds.
    IgnoresBirths,
}

#[derive(Clone, Copy)]
struct Link {
    page: u64,
    birth: u64,
}

impl Link {
    fn content(self) -> u64 {
        self.page << 8 | self.birth
    }
}

#[derive(Clone, Copy)]
struct Snapshot {
    id: u64,
    written_back: u64,
}

/// Where a snapshot found its pages. It may look there for as long as it lasts.
type Borrowed = [(Option<Frame>, Link); 2];

struct Cache {
    machine: Arc<Machine>,
    words: Vec<AtomicU64>,
    frames: [AtomicU64; FRAMES],
    file: [AtomicU64; PAGES],
    /// The roots of the commits from 2 on.
    roots: Mutex<Vec<Link>>,
    mistake: Option<Mistake>,
}

impl Cache {
    /// At commit 2, which is in two of the frames.
    fn new(mistake: Option<Mistake>) -> Arc<Cache> {
        let words = std::iter::repeat_with(AtomicU64::default).take(Index::words_for(FRAMES)).collect();
        let (machine, (frames, file, roots)) = (Machine::new(1), Default::default());
        let cache = Cache { machine, words, frames, file, roots, mistake };
        cache.machine.table.write_back().reset(1);
        cache.commit(|cache, root| [root, KEPT].into_iter().for_each(|link| cache.store_in_frame(link)));
        Arc::new(cache)
    }

    fn spawn<T: 'static>(self: &Arc<Self>, work: impl FnOnce(&Cache) -> T + 'static) -> JoinHandle<T> {
        let cache = self.clone();
        thread::spawn(move || work(&cache))
    }

    fn makes(&self, mistake: Mistake) -> bool {
        self.mistake == Some(mistake)
    }

    fn index(&self) -> Index<'_> {
        Index::new(&self.words, FRAMES)
    }

    fn links_of(&self, id: u64) -> [Link; 2] {
        [KEPT, self.roots.lock().unwrap()[id as usize - 2]]
    }

    /// Gives the next commit the lowest page that no pin sees.
    fn allocate(&self) -> Link {
        let mut pins = Vec::new();
        self.machine.table.pins(&mut pins, |_| ());
        let is_free = |&page: &u64| pins.iter().all(|&pin| pin < 2 || self.links_of(pin)[1].page != page);
        let root = Link { page: (2..).find(is_free).unwrap(), birth: pins.last().unwrap() + 1 };
        let mut roots = self.roots.lock().unwrap();
        roots.truncate(root.birth as usize - 2);
        roots.push(root);
        root
    }

    fn holders(&self) -> impl Fn(Range<u64>) -> bool {
        let mut pins = Vec::new();
        if !self.makes(Mistake::IgnoresReaders) {
            self.machine.table.snapshot_pins(&mut pins, |_| ());
        }
        move |commits| pins.iter().any(|pin| commits.contains(pin))
    }

    fn store_in_frame(&self, link: Link) {
        let index = self.index();
        let another = || {
            assert!(index.has_room_for(link.page));
            let frame = index.take_reusable(self.holders()).or_else(|| index.take_unused(FRAMES));
            frame.inspect(|&frame| index.assign(link.page, link.birth, frame))
        };
        match index.refill(link.page, link.birth).map(|(frame, _)| frame).or_else(another) {
            Some(frame) => self.frames[frame.0].store(link.content(), Relaxed),
            None => self.store_in_file(link),
        }
    }

    fn store_in_file(&self, link: Link) {
        if !self.makes(Mistake::KeepsTheEntry) {
            self.index().forget(link.page);
        }
        self.file[link.page as usize].store(link.content(), Relaxed);
    }

    fn commit(&self, store: fn(&Cache, Link)) {
        let root = self.allocate();
        store(self, root);
        self.machine.publish(root.birth);
    }

    fn commit_logged(&self) {
        self.commit(Cache::store_in_frame);
    }

    fn commit_paged(&self) {
        self.write_back();
        self.commit(|cache, root| {
            cache.store_in_file(root);
            cache.note_written_back(root.birth);
        });
    }

    fn note_written_back(&self, id: u64) {
        let state = self.machine.table.write_back();
        state.set_written_back(state.written_back().followed_by(id));
    }

    fn write_back(&self) {
        let (table, id) = (&self.machine.table, self.machine.begin_sync());
        let last = table.write_back().written_back().id;
        for link in self.links_of(id).into_iter().filter(|link| link.birth > last) {
            self.assert_holds(self.index().find(link.page), link);
            self.file[link.page as usize].store(link.content(), Relaxed);
        }
        let release = || {
            let tip = if self.makes(Mistake::IgnoresNewCommits) { id } else { table.tip().id() };
            self.index().release(id, tip + 1);
        };
        if self.makes(Mistake::ReleasesEarly) {
            release();
        }
        self.note_written_back(id);
        release();
        table.sync_state().unpin();
    }

    fn begin_read(&self) -> Snapshot {
        let table = &self.machine.table;
        loop {
            let (slot, version) = table.readers().pin(&table.head(), 1, 0, None, &mut Vec::new()).unwrap();
            let written_back = match self.makes(Mistake::TrustsAnyWriteBack) {
                true => Some(table.write_back().written_back().id),
                false => table.written_back_for(version),
            };
            match written_back {
                Some(written_back) => return Snapshot { id: version.id(), written_back },
                None => table.readers().unpin(slot),
            }
        }
    }

    fn assert_holds(&self, frame: Option<Frame>, link: Link) {
        let place = frame.map_or(&self.file[link.page as usize], |frame| &self.frames[frame.0]);
        assert!(place.load(Relaxed) == link.content(), "a snapshot read another page than its own");
    }

    fn read(&self, snapshot: Snapshot) -> Borrowed {
        let find = |link: Link| (link.birth > snapshot.written_back).then(|| self.index().find(link.page))?;
        let borrowed = self.links_of(snapshot.id).map(|link| (find(link), link));
        self.assert_unchanged(borrowed);
        borrowed
    }

    fn assert_unchanged(&self, borrowed: Borrowed) {
        borrowed.into_iter().for_each(|(frame, link)| self.assert_holds(frame, link));
    }

    /// Reads the page that all commits keep, as if its link were not at hand.
    fn peek(&self, snapshot: Snapshot) {
        let frame = match self.makes(Mistake::IgnoresBirths) {
            true => self.index().find(KEPT.page),
            false => self.index().find_born_after(KEPT.page, snapshot.written_back),
        };
        self.assert_holds(frame, KEPT);
    }
}

/// The snapshot is read once meanwhile, and once afterwards.
fn read_beside(mistake: Option<Mistake>, work: fn(&Cache)) {
    let cache = Cache::new(mistake);
    let reader = cache.spawn(|cache| {
        let snapshot = cache.begin_read();
        (snapshot, cache.read(snapshot))
    });
    work(&cache);
    let (snapshot, borrowed) = reader.join().unwrap();
    cache.assert_unchanged(borrowed);
    cache.read(snapshot);
}

/// The root of commit 2 never reaches the file.
fn write_back_a_later_commit(cache: &Cache) {
    cache.commit_logged();
    cache.write_back();
}

fn reuse_released_frames(cache: &Cache) {
    cache.write_back();
    (0..2).for_each(|_| cache.commit_logged());
}

/// Commit 4 gets the page that was the root of commit 2, unless a reader has that.
fn send_a_cached_page_to_the_file(cache: &Cache) {
    cache.commit_logged();
    cache.commit(Cache::store_in_file);
}

#[test]
fn a_reader_believes_only_a_write_back_that_had_its_pages() {
    explore(|| read_beside(None, write_back_a_later_commit));
    explore(|| read_beside(None, Cache::commit_paged));
    assert_caught(None, || read_beside(Some(Mistake::TrustsAnyWriteBack), write_back_a_later_commit), WRONG);
}

#[test]
fn no_frame_is_reused_under_a_reader() {
    explore(|| read_beside(None, reuse_released_frames));
    assert_caught(None, || read_beside(Some(Mistake::IgnoresReaders), reuse_released_frames), WRONG);
}

#[test]
fn a_page_that_is_allocated_again_is_found_where_it_went() {
    explore(|| read_beside(None, |cache| (0..2).for_each(|_| cache.commit_logged())));
    explore(|| read_beside(None, send_a_cached_page_to_the_file));
    assert_caught(None, || read_beside(Some(Mistake::KeepsTheEntry), send_a_cached_page_to_the_file), WRONG);
}

#[test]
fn a_scrub_erases_no_frame_under_a_reader() {
    explore(|| {
        read_beside(None, |cache| {
            cache.write_back();
            cache.commit_logged();
            let holders = cache.holders();
            for frame in (0..cache.index().used()).map(Frame) {
                cache.index().erase(frame, 3, &holders, || cache.frames[frame.0].store(0, Relaxed));
            }
        });
    });
}

/// A reader begins after commit 3, and the frames that it needs are wanted for commits 4 and 5.
fn write_back_beside_commits(mistake: Option<Mistake>) {
    let cache = Cache::new(mistake);
    let upkeep = cache.spawn(Cache::write_back);
    cache.commit_logged();
    let snapshot = cache.begin_read();
    let borrowed = cache.read(snapshot);
    cache.commit_logged();
    upkeep.join().unwrap();
    cache.commit_logged();
    cache.assert_unchanged(borrowed);
    cache.read(snapshot);
    cache.machine.table.readers().unpin(0);
    cache.read(cache.begin_read());
}

#[test]
fn a_release_beside_a_writer_frees_no_frame_too_soon() {
    explore(|| write_back_beside_commits(None));
}

#[test]
fn the_checker_catches_a_release_that_comes_too_early_or_misses_a_commit() {
    assert_caught(None, || write_back_beside_commits(Some(Mistake::ReleasesEarly)), WRONG);
    assert_caught(None, || write_back_beside_commits(Some(Mistake::IgnoresNewCommits)), WRONG);
}

/// The snapshot knows that the page is written back, so it does not hold the frame, which commit 4 takes.
fn peek_beside_a_reuse(mistake: Option<Mistake>) {
    let cache = Cache::new(mistake);
    cache.write_back();
    cache.commit_logged();
    let snapshot = cache.begin_read();
    let reader = cache.spawn(move |cache| cache.peek(snapshot));
    cache.commit_logged();
    reader.join().unwrap();
    assert_eq!(cache.index().find(KEPT.page), None);
}

#[test]
fn a_search_without_a_link_never_gives_a_frame_that_is_being_reused() {
    explore(|| peek_beside_a_reuse(None));
    explore(|| {
        let cache = Cache::new(None);
        let reader = cache.spawn(|cache| cache.peek(cache.begin_read()));
        reuse_released_frames(&cache);
        reader.join().unwrap();
    });
}

#[test]
fn the_checker_catches_a_search_that_ignores_births_or_their_order() {
    assert_caught(None, || peek_beside_a_reuse(Some(Mistake::IgnoresBirths)), WRONG);
    assert_caught(Some(Fault::NoRelease), || peek_beside_a_reuse(None), WRONG);
}

/// Later commits and write-backs go on as if nothing had happened, and in the end no frame is lost.
fn survive(steps: usize, prepare: fn(&Cache), work: fn(&Cache)) -> bool {
    let cache = Cache::new(None);
    prepare(&cache);
    let snapshot = cache.begin_read();
    let (borrowed, has_died) = (cache.read(snapshot), dies_after(steps, || work(&cache)));
    for store in [Cache::store_in_frame, Cache::store_in_file, Cache::store_in_frame] {
        cache.commit(store);
        cache.assert_unchanged(borrowed);
        cache.read(snapshot);
        cache.peek(snapshot);
    }
    cache.machine.table.readers().unpin(0);
    cache.read(cache.begin_read());
    cache.write_back();
    let index = cache.index();
    let reusable = Vec::from_iter((0..index.used()).filter_map(|_| index.take_reusable(|_| false)));
    assert!((0..index.used()).all(|frame| reusable.contains(&Frame(frame))), "a frame is lost");
    has_died
}

#[test]
fn a_writer_or_a_write_back_may_die_at_any_step() {
    explore_deaths(|steps| survive(steps, |_| (), Cache::commit_logged));
    explore_deaths(|steps| survive(steps, Cache::commit_logged, Cache::commit_logged));
    explore_deaths(|steps| survive(steps, write_back_a_later_commit, Cache::commit_paged));
    explore_deaths(|steps| survive(steps, reuse_released_frames, Cache::commit_logged));
    explore_deaths(|steps| survive(steps, Cache::commit_logged, Cache::write_back));
}
