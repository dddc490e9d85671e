//! Runs steps on the allocator and on a model that knows the life of every page, and panics at the first fault.
//! It needs only the library, so a fuzz target can include it with `#[path]`.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;

use mdbx_store::raw::{Allocator, Memory};
use mdbx_store::{ErrorKind, Result};

/// Steps that would allocate past this page are left out.
const MAX_PAGES: u64 = 24_000;
/// The pages that may be passed over to spare the freelist tree, or to let their neighbours join them.
const SPARE: u64 = 40;
/// With so many pins, the allocator may go by ones that it read a few commits ago.
const MANY_PINS: usize = 16;

const MEMORIES: [Memory; 5] = [Memory::Whole, Memory::Whole, Memory::Own, Memory::Other, Memory::None];

/// Every value is a valid step: numbers wrap around when it runs.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Step {
    /// Plans `pages << shift` single pages, and leaves a few of them unused.
    Singles {
        pages: u8,
        shift: u8,
        unused: u8,
    },
    Extents {
        len: u8,
        count: u8,
    },
    /// Gives up `count << shift` allocations.
    Retire {
        first: u16,
        stride: u8,
        count: u8,
        shift: u8,
    },
    Commit {
        memory: u8,
    },
    /// Small commits, each of which is pinned.
    Snapshots(u8),
    /// Small commits, each of which replaces as many pages as it takes.
    Rewrites {
        pages: u8,
        count: u8,
        are_logged: bool,
    },
    /// Places the rest of the transaction's pages for the write cache, which has those of the `recent` last commits.
    Log {
        recent: u8,
        slack_shift: u8,
    },
    Abort {
        memory: u8,
    },
    Pin,
    Unpin {
        first: u8,
        count: u8,
    },
    /// Deletes so many named snapshots, and perhaps names the head.
    ChangeNamed {
        first: u8,
        count: u8,
        creates: bool,
    },
    /// Small commits, each of which names the head and deletes the oldest snapshots beyond the window.
    Roll {
        window: u8,
        count: u8,
        memory: u8,
    },
    Nest,
    EndNested {
        commits: bool,
    },
    /// Until the transaction ends, the file may grow by only so many pages.
    Limit(u8),
}

/// The commits that see a page.
type Life = Range<u64>;

#[derive(Clone, Default)]
struct State {
    /// By page, its last life. One that has not ended lasts for ever.
    lives: Vec<Life>,
    /// With their births.
    used: Vec<(Range<u64>, u64)>,
    retired: Vec<(Range<u64>, u64)>,
    /// The pages of the freelist tree, with their births.
    tree: Vec<(u64, u64)>,
}

struct Machine {
    allocator: Allocator,
    head: u64,
    readers: BTreeSet<u64>,
    /// For each named snapshot that has been made, the commits that list it. They follow the one that it shows.
    named: Vec<Life>,
    /// As they were when the transaction began, with the snapshots that they list.
    pins: BTreeSet<u64>,
    /// The transactions until the allocator is sure to have read the pins as they are.
    blind_for: usize,
    /// The same for the next transaction of each connection.
    blind: [usize; 2],
    state: State,
    /// The state at the start of each open transaction, outermost first.
    saved: Vec<State>,
    /// The extents that the head lists as usable.
    usable: Vec<Range<u64>>,
    is_limited: bool,
    reach: Reach,
}

/// How far a run has strained the allocator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    pub tree_depth: u32,
    pub pins: usize,
    pub refusals: u32,
    /// The most commits that were pinned only as deleted snapshots.
    pub deleted_pins: usize,
}

pub fn run(steps: &[Step], file: File) -> Result<Reach> {
    let mut machine = Machine {
        allocator: Allocator::new(file)?,
        head: 0,
        readers: BTreeSet::new(),
        named: Vec::new(),
        pins: BTreeSet::from([0]),
        blind_for: 0,
        blind: [0; 2],
        state: State::default(),
        saved: vec![State::default()],
        usable: Vec::new(),
        is_limited: false,
        reach: Reach::default(),
    };
    steps.iter().try_for_each(|&step| machine.step(step))?;
    machine.commit(Memory::Whole).map(|()| machine.reach)
}

impl Machine {
    fn step(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Singles { pages, shift, unused } => {
                let pages = (u64::from(pages) + 1) << (shift % 5);
                self.singles(pages, pages.saturating_sub(unused.into()))?
            }
            Step::Log { recent, slack_shift } => {
                self.allocator.log(self.head.saturating_sub(recent.into()), 1 << (slack_shift % 20))
            }
            Step::Extents { len, count } => {
                (0..=count % 16).try_for_each(|_| self.extent(u64::from(len) + 2))?
            }
            Step::Retire { first, stride, count, shift } => {
                self.retire(first.into(), stride.into(), usize::from(count) << (shift % 5))?
            }
            Step::Commit { memory } => self.commit(MEMORIES[usize::from(memory) % MEMORIES.len()])?,
            Step::Snapshots(count) => {
                for round in 0..usize::from(count % 32) {
                    self.singles(3, 3)?;
                    self.retire(round * 7919, 104_729, 3)?;
                    self.commit(Memory::Whole)?;
                    self.readers.insert(self.head);
                }
            }
            Step::Rewrites { pages, count, are_logged } => {
                let (pages, before) = (pages % 8 + 1, self.head);
                for round in 0..usize::from(count % 8) {
                    self.retire(round * 7919, 104_729, pages.into())?;
                    if are_logged {
                        self.allocator.log(before, u64::MAX);
                    }
                    self.singles(pages.into(), pages.into())?;
                    self.commit(Memory::Whole)?;
                }
            }
            Step::Abort { memory } => {
                self.saved.truncate(1);
                self.state = self.saved[0].clone();
                self.named.retain(|listed| listed.start <= self.head);
                self.named
                    .iter_mut()
                    .filter(|listed| listed.end > self.head)
                    .for_each(|listed| listed.end = u64::MAX);
                self.begin(MEMORIES[2 + usize::from(memory % 3)])?;
            }
            Step::Pin => _ = self.readers.insert(self.head),
            Step::Unpin { first, count } => {
                let first = usize::from(first) % self.readers.len().max(1);
                let gone =
                    Vec::from_iter(self.readers.iter().copied().skip(first).take(usize::from(count) + 1));
                self.readers.retain(|pin| !gone.contains(pin));
            }
            Step::ChangeNamed { first, count, creates } => {
                self.change_named(usize::from(first) % self.live().max(1), count.into(), creates)
            }
            Step::Roll { window, count, memory } => {
                for round in 0..usize::from(count % 32) {
                    self.singles(3, 3)?;
                    self.retire(round * 7919, 104_729, 3)?;
                    self.change_named(0, self.live().saturating_sub(window.into()), true);
                    self.commit(MEMORIES[usize::from(memory) % MEMORIES.len()])?;
                }
            }
            Step::Nest if self.saved.len() < 5 => {
                self.saved.push(self.state.clone());
                self.allocator.begin_nested();
            }
            Step::EndNested { commits } if self.saved.len() > 1 => {
                let saved = self.saved.pop().unwrap();
                self.allocator.end_nested(commits);
                if !commits {
                    self.state = saved;
                }
            }
            Step::Nest | Step::EndNested { .. } => {}
            Step::Limit(pages) => {
                self.allocator.limit(self.allocator.pages().end + u64::from(pages));
                self.is_limited = true;
            }
        }
        Ok(())
    }

    fn live(&self) -> usize {
        self.named.iter().filter(|listed| listed.end == u64::MAX).count()
    }

    fn change_named(&mut self, first: usize, count: usize, creates: bool) {
        let mut deleted = Vec::new();
        for listed in self.named.iter_mut().filter(|listed| listed.end == u64::MAX).skip(first).take(count) {
            listed.end = self.head + 1;
            deleted.push(listed.start - 1);
        }
        self.named.extend(creates.then_some(self.head + 1..u64::MAX));
        self.allocator.change_snapshots(&deleted, creates);
    }

    fn is_free(&self, page: u64) -> bool {
        self.state
            .lives
            .get(page as usize)
            .is_none_or(|life| life.end != u64::MAX && self.pins.range(life.start..life.end).next().is_none())
    }

    fn free_pages(&self, pages: Range<u64>) -> u64 {
        pages.filter(|&page| self.is_free(page)).count() as u64
    }

    /// Notes that pages were handed out, which nobody may see or have.
    fn take(&mut self, pages: Range<u64>) {
        let all = self.allocator.pages();
        assert!(all.start <= pages.start && pages.end <= all.end, "{pages:?} are outside {all:?}");
        let len = self.state.lives.len().max(pages.end as usize);
        self.state.lives.resize(len, 0..0);
        for page in pages {
            assert!(self.is_free(page), "page {page} of commits {:?}", self.state.lives[page as usize]);
            self.state.lives[page as usize] = self.head + 1..u64::MAX;
        }
    }

    fn end_life(&mut self, pages: Range<u64>) {
        pages.for_each(|page| self.state.lives[page as usize].end = self.head + 1);
    }

    /// The file's limit is the only reason to fail, and it leaves the transaction usable.
    fn unless_refused<T>(&mut self, result: Result<T>) -> Option<T> {
        if let Err(error) = &result {
            assert!(self.is_limited && matches!(error.kind(), ErrorKind::Io(_)), "{error}");
            self.reach.refusals += 1;
        }
        result.ok()
    }

    fn singles(&mut self, planned: u64, taken: u64) -> Result<()> {
        let before = self.allocator.pages();
        if before.end + planned > MAX_PAGES {
            return Ok(());
        }
        let result = self.allocator.singles(planned, taken);
        let Some(pages) = self.unless_refused(result) else { return Ok(()) };
        let added = self.allocator.pages().end - before.end;
        if added > 0 && self.blind_for == 0 {
            let free = self.free_pages(before);
            assert!(free + added < planned + SPARE, "{added} added for {planned}, with {free} free");
        }
        for page in pages {
            self.take(page..page + 1);
            self.state.used.push((page..page + 1, self.head + 1));
        }
        Ok(())
    }

    fn extent(&mut self, len: u64) -> Result<()> {
        let before = self.allocator.pages();
        if before.end + len > MAX_PAGES {
            return Ok(());
        }
        let result = self.allocator.extent(len);
        let Some(start) = self.unless_refused(result) else { return Ok(()) };
        if self.allocator.pages().end > before.end {
            // Due pages count too, if the search for so many pages must have released them all.
            let sees_all = self.blind_for == 0 && self.free_pages(before.clone()) <= 8 * len;
            for pages in if sees_all { std::slice::from_ref(&before) } else { &self.usable } {
                let stretches = pages.clone().scan(0, |free, page| {
                    *free = if self.is_free(page) { *free + 1 } else { 0 };
                    Some(*free)
                });
                assert!(
                    stretches.max() < Some(len),
                    "the file grew though {pages:?} has {len} free in a row"
                );
            }
        }
        self.take(start..start + len);
        self.state.used.push((start..start + len, self.head + 1));
        Ok(())
    }

    fn retire(&mut self, first: usize, stride: usize, count: usize) -> Result<()> {
        for step in 0..count.min(self.state.used.len()) {
            let (pages, birth) = self.state.used.swap_remove((first + step * stride) % self.state.used.len());
            if birth > self.head && self.allocator.discard(pages.clone())? {
                self.end_life(pages);
            } else {
                self.state.retired.push((pages, birth));
            }
        }
        Ok(())
    }

    fn commit(&mut self, memory: Memory) -> Result<()> {
        self.saved.drain(1..).for_each(|_| self.allocator.end_nested(true));
        self.allocator.limit(u64::MAX);
        let retired = std::mem::take(&mut self.state.retired);
        self.allocator.commit(retired.iter().cloned())?;
        retired.into_iter().for_each(|(pages, _)| self.end_life(pages));

        let ((list, free_count), tree) = (self.allocator.freelist()?, self.allocator.own_pages()?);
        for (page, _) in std::mem::take(&mut self.state.tree).into_iter().filter(|old| !tree.contains(old)) {
            self.end_life(page..page + 1);
        }
        let id = self.head + 1;
        tree.iter().filter(|(_, birth)| *birth == id).for_each(|&(page, _)| self.take(page..page + 1));
        self.state.tree = tree;

        let all = self.allocator.pages();
        assert!(
            (all.end..self.state.lives.len() as u64).all(|page| self.is_free(page)),
            "a page was cut off"
        );
        let mut parts = Vec::from_iter(list.groups().iter().flat_map(|group| group.runs()).cloned());
        assert_eq!(list.pages(), free_count);
        self.usable = list
            .groups()
            .iter()
            .filter(|group| group.retired_at() == 0)
            .flat_map(|group| group.runs())
            .cloned()
            .collect();
        parts.extend(self.state.used.iter().map(|(pages, _)| pages.clone()));
        parts.extend(self.state.tree.iter().map(|&(page, _)| page..page + 1));
        let mut owners = vec![0u8; all.end as usize];
        parts.into_iter().flatten().for_each(|page| owners[page as usize] += 1);
        assert_eq!(all.into_iter().find(|&page| owners[page as usize] != 1), None, "lost, or listed twice");

        self.reach.tree_depth = self.reach.tree_depth.max(list.stats().depth());
        self.head = id;
        self.saved[0] = self.state.clone();
        self.begin(memory)
    }

    fn begin(&mut self, memory: Memory) -> Result<()> {
        match memory {
            Memory::Whole | Memory::Own => {}
            Memory::Other => self.blind.reverse(),
            Memory::None => self.blind[0] = 0,
        }
        self.blind_for = self.blind[0];
        let others = BTreeSet::from_iter(self.readers.iter().copied().chain([self.head]));
        self.named.retain(|listed| others.range(listed.clone()).next().is_some());
        self.pins = self.named.iter().map(|listed| listed.start - 1).chain(others.iter().copied()).collect();
        let deleted = self
            .named
            .iter()
            .filter(|listed| listed.end != u64::MAX && !others.contains(&(listed.start - 1)));
        self.reach.deleted_pins = self.reach.deleted_pins.max(deleted.count());
        self.blind[0] = self.blind_for.saturating_sub(1).max(others.len() / MANY_PINS);
        self.reach.pins = self.reach.pins.max(self.pins.len());
        self.is_limited = false;
        self.allocator.limit(u64::MAX);
        self.allocator.begin(others.into_iter().collect(), memory)?;
        let counted = BTreeSet::from_iter(self.allocator.pins().iter().copied());
        assert!(
            if self.blind_for == 0 { counted == self.pins } else { counted.is_superset(&self.pins) },
            "{counted:?} count as pinned, and {:?} are",
            self.pins
        );
        Ok(())
    }
}
