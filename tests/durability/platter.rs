//! What a disk may hold after a power loss.

use fastrand::Rng;

use crate::machine::{Event, META_PAGES_LEN};

const SECTOR: usize = 512;

enum Unsynced {
    /// An offset, and what the cache held there after a write.
    Sector(usize, Box<[u8; SECTOR]>),
    Length(usize),
}

#[derive(Clone, Copy)]
enum Fate {
    Kept,
    Lost,
    Garbled,
}

/// Chooses the fate of each unsynced sector and length. Even chances for all would hardly ever leave a commit
/// whole, or whole but for one sector, and those are the images that tell.
#[derive(Clone, Copy)]
enum Pattern {
    All(Fate),
    /// Each goes wrong with this chance.
    Scattered(f32),
    /// Each call goes wrong as a whole with this chance.
    ByCall(f32),
    AllButOne(usize),
    Prefix(usize),
    MetasAndPages(Fate, Fate),
}

impl Pattern {
    fn random(rng: &mut Rng, changes: usize) -> Pattern {
        let any = |rng: &mut Rng| [Fate::Kept, Fate::Lost, Fate::Garbled][rng.usize(..3)];
        match rng.u32(..10) {
            0 => Pattern::All(any(rng)),
            1 | 2 => Pattern::Scattered([0.01, 0.1, 0.5, 0.9][rng.usize(..4)]),
            3 | 4 => Pattern::ByCall([0.1, 0.5][rng.usize(..2)]),
            5 | 6 => Pattern::AllButOne(changes - rng.usize(..=changes).min(rng.usize(..=changes))),
            7 => Pattern::Prefix(rng.usize(..=changes)),
            _ => Pattern::MetasAndPages(any(rng), any(rng)),
        }
    }
}

/// Follows a machine's log.
pub struct Platter {
    synced: Vec<u8>,
    cache: Vec<u8>,
    /// Each with its call's position in the log.
    unsynced: Vec<(usize, Unsynced)>,
}

impl Platter {
    pub fn new(file: Vec<u8>) -> Platter {
        Platter { cache: file.clone(), synced: file, unsynced: Vec::new() }
    }

    pub fn follow(&mut self, position: usize, event: &Event, rng: &mut Rng) {
        match *event {
            Event::Write(offset, ref bytes) => self.write(position, offset as usize, bytes),
            Event::SetLen(len) => self.set_len(position, len as usize),
            Event::Sync { started_at, failed } => {
                let covered = self.unsynced.partition_point(|(position, _)| *position < started_at);
                let covered = self.unsynced.drain(..covered).collect();
                self.sync(covered, failed, rng);
            }
            Event::SyncRange { started_at, ref range, failed } => {
                let sectors = range.start as usize / SECTOR * SECTOR..range.end as usize;
                let is_inside =
                    |change: &Unsynced| matches!(change, Unsynced::Sector(at, _) if sectors.contains(at));
                let covered = self
                    .unsynced
                    .extract_if(.., |(position, change)| *position < started_at && is_inside(change))
                    .collect();
                self.sync(covered, failed, rng);
            }
            _ => {}
        }
    }

    fn sync(&mut self, mut covered: Vec<(usize, Unsynced)>, failed: bool, rng: &mut Rng) {
        let mut pattern = Pattern::All(Fate::Kept);
        if failed {
            // As on Linux, the cache keeps the sectors and no later sync writes them. Lengths are
            // journalled apart.
            let lengths = covered.extract_if(.., |(_, change)| matches!(change, Unsynced::Length(_)));
            persist(&mut self.synced, &lengths.collect::<Vec<_>>(), pattern, rng);
            pattern = if rng.bool() { Pattern::All(Fate::Lost) } else { Pattern::random(rng, covered.len()) };
        }
        persist(&mut self.synced, &covered, pattern, rng);
    }

    fn set_len(&mut self, position: usize, len: usize) {
        resize(&mut self.cache, len);
        self.unsynced.push((position, Unsynced::Length(len)));
    }

    fn write(&mut self, position: usize, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        if end > self.cache.len() {
            self.set_len(position, end);
        }
        self.cache[offset..end].copy_from_slice(bytes);
        for start in (offset / SECTOR * SECTOR..end).step_by(SECTOR) {
            let (held, mut sector) = (&self.cache[start..self.cache.len().min(start + SECTOR)], [0; SECTOR]);
            sector[..held.len()].copy_from_slice(held);
            self.unsynced.push((position, Unsynced::Sector(start, sector.into())));
        }
    }

    /// The file if the power fails now.
    pub fn after_power_loss(&self, rng: &mut Rng) -> Vec<u8> {
        let mut file = self.synced.clone();
        persist(&mut file, &self.unsynced, Pattern::random(rng, self.unsynced.len()), rng);
        file
    }

    /// The file if the cache is dropped now, and writes nothing more.
    pub fn synced(&self) -> &[u8] {
        &self.synced
    }
}

/// Much faster than `Vec::resize` in a debug build.
fn resize(file: &mut Vec<u8>, len: usize) {
    file.truncate(len);
    file.extend_from_slice(&vec![0; len - file.len()]);
}

fn persist(file: &mut Vec<u8>, changes: &[(usize, Unsynced)], pattern: Pattern, rng: &mut Rng) {
    let (mut len, salt) = (file.len(), rng.u64(..));
    let unless = |is_wrong: bool, rng: &mut Rng| match is_wrong {
        false => Fate::Kept,
        true if rng.bool() => Fate::Lost,
        true => Fate::Garbled,
    };
    for (index, (position, change)) in changes.iter().enumerate() {
        let fate = match pattern {
            Pattern::All(fate) => fate,
            Pattern::Scattered(chance) => unless(rng.f32() < chance, rng),
            Pattern::ByCall(chance) => {
                let call = &mut Rng::with_seed(salt ^ *position as u64);
                unless(call.f32() < chance, call)
            }
            Pattern::AllButOne(one) => unless(index + 1 == one, rng),
            Pattern::Prefix(kept) => [Fate::Lost, Fate::Kept][usize::from(index < kept)],
            Pattern::MetasAndPages(slots, pages) => match change {
                Unsynced::Sector(offset, _) if (*offset as u64) < META_PAGES_LEN => slots,
                _ => pages,
            },
        };
        match (fate, change) {
            (Fate::Lost, _) => {}
            (_, &Unsynced::Length(new)) => {
                let old = len;
                len = if let Fate::Kept = fate { new } else { rng.usize(old.min(new)..=old.max(new)) };
                if len < old || len > file.len() {
                    resize(file, len);
                }
            }
            (_, Unsynced::Sector(offset, new)) => {
                if file.len() < offset + SECTOR {
                    resize(file, offset + SECTOR);
                }
                let sector = &mut file[*offset..offset + SECTOR];
                match (fate, rng.u32(..3), rng.usize(..SECTOR)) {
                    (Fate::Kept, ..) => sector.copy_from_slice(&**new),
                    (_, 0, _) => sector.fill(0),
                    (_, 1, torn) => sector[..torn].copy_from_slice(&new[..torn]),
                    (_, _, from) => rng.fill(&mut sector[from / 2..]),
                }
            }
        }
    }
    file.truncate(len);
}
