//! Stored pages: bounds-checked and verified on their way out of the map.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::error::{Error, ErrorKind, Result};
use crate::os::{Generation, Mapping, Window, saturate};
use crate::page::{Link, PageNo, PageSize, checksum};

/// When a page is checked against its checksum.
///
/// Whatever is chosen, a write transaction uses only pages that have been verified, and copies and checks verify
/// every page anew. A damaged page that goes unverified may give wrong data, but never a crash of a reader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verify {
    /// The first time that this [`Env`](crate::Env) reads it, unless it wrote the page itself.
    ///
    /// Damage that comes later goes unseen, and a write that changes the page gives it a fresh checksum.
    #[default]
    Once,
    /// Every time that a search or a cursor enters it, or a write copies it.
    Always,
    /// Not in read transactions. Write transactions verify as with `Once`.
    Never,
}

/// A tag with this bit stands for a page that is also known to be safe to edit.
const SOUND: u32 = 1;

/// The pages of one snapshot, or of a write transaction.
#[derive(Clone)]
pub struct Pages {
    window: Window,
    size: PageSize,
    verify: Verify,
    /// The bits of a tag that may vouch for a page.
    trusted: u32,
    /// The system does no readahead, so whoever knows what comes next asks for it.
    random: bool,
    generation: Generation,
}

impl Pages {
    /// The file and the map must both reach `end`.
    pub fn new(map: Arc<Mapping>, size: PageSize, end: PageNo, verify: Verify, random: bool) -> Pages {
        let window = Window::new(map, size.first_page().0 as usize..saturate(end.0), size.bytes());
        Pages {
            window,
            size,
            verify,
            trusted: trusted_bits(verify),
            random,
            generation: Generation::current(),
        }
    }

    /// Changes which forked children may use them.
    #[inline]
    pub fn usable_in(self, generation: Generation) -> Pages {
        Pages { generation, ..self }
    }

    /// A writer always verifies, or damage could steer it: a delete might miss its key, or free another's pages.
    pub fn for_writer(self) -> Pages {
        let verify = if self.verify == Verify::Never { Verify::Once } else { self.verify };
        Pages { verify, window: self.window.with_twin(), ..self }
    }

    pub fn verifying(&self, verify: Verify) -> Pages {
        Pages { verify, trusted: trusted_bits(verify), ..self.clone() }
    }

    /// Whether both reach the same pages through one map.
    #[inline]
    pub fn has_window_of(&self, other: &Pages) -> bool {
        std::ptr::eq(self.mapping(), other.mapping()) && self.end() == other.end()
    }

    #[inline]
    pub fn size(&self) -> PageSize {
        self.size
    }

    #[inline]
    pub fn end(&self) -> PageNo {
        PageNo(self.window.end() as u64)
    }

    #[inline]
    pub fn is_random(&self) -> bool {
        self.random
    }

    #[inline]
    pub fn check_process(&self) -> Result<()> {
        if self.generation.is_inherited() { Err(ErrorKind::Forked.into()) } else { Ok(()) }
    }

    /// A page that is not verified. It is only for prefetching, or was verified earlier through its link.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn peek(&self, page: PageNo) -> Option<&[u8]> {
        self.window.get(saturate(page.0), 1).map(|(bytes, _)| bytes)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn locate(&self, link: &Link, pages: u64) -> Result<(&[u8], &AtomicU32)> {
        self.window.get(saturate(link.page().0), saturate(pages)).ok_or_else(|| outside(link.page()))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn locate_twin(&self, link: &Link) -> Result<(&[u8], &AtomicU32)> {
        self.window.get_twin(saturate(link.page().0)).ok_or_else(|| outside(link.page()))
    }

    /// The page that a link leads to. What `prefetch` asks for arrives together with the tag.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn page(&self, link: &Link, prefetch: impl FnOnce(&[u8])) -> Result<&[u8]> {
        let (bytes, tag) = self.locate(link, 1)?;
        prefetch(bytes);
        self.verify(link, bytes, tag).map(|()| bytes)
    }

    /// Like [`page`](Self::page), for a search that a change may follow. A writer reads through the writable map, whose
    /// entries in the page tables and the caches its commits keep warm. So the bytes must not reach a user.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn page_to_search(&self, link: &Link, prefetch: impl FnOnce(&[u8])) -> Result<&[u8]> {
        let (bytes, tag) = self.locate_twin(link)?;
        prefetch(bytes);
        self.verify(link, bytes, tag).map(|()| bytes)
    }

    /// Whether they are a writer's, and there is a writable map.
    #[inline]
    pub fn may_overwrite(&self) -> bool {
        self.window.has_twin()
    }

    pub fn large(&self, link: &Link) -> Result<&[u8]> {
        let pages = self.size.pages_for(link.count());
        let (bytes, tag) = self.locate(link, pages)?;
        if pages > 1 {
            self.read_ahead(link.page(), pages);
        }
        let bytes = &bytes[..link.count() as usize];
        self.verify(link, bytes, tag).map(|()| bytes)
    }

    /// A page whose content is about to be carried into a draft.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn page_to_edit(&self, link: &Link, is_sound: impl FnOnce(&[u8]) -> bool) -> Result<&[u8]> {
        let (bytes, tag) = self.locate_twin(link)?;
        if tag.load(Ordering::Relaxed) & (self.trusted | SOUND) != tag_of(link) | SOUND {
            self.admit(*link, is_sound)?;
        }
        Ok(bytes)
    }

    #[cold]
    fn admit(&self, link: Link, is_sound: impl FnOnce(&[u8]) -> bool) -> Result<()> {
        let (bytes, tag) = self.locate(&link, 1)?;
        if tag.load(Ordering::Relaxed) & self.trusted != tag_of(&link) {
            compare_checksum(link.page(), [link.checksum(), tag_of(&link)], bytes, tag)?;
        }
        if !is_sound(bytes) {
            return Err(malformed(link.page()));
        }
        self.trust(&link);
        Ok(())
    }

    /// Marks what this process wrote itself, which may lie past the end.
    #[inline]
    pub fn trust(&self, link: &Link) {
        if let Some(tag) = self.mapping().tags().get(saturate(link.page().0)) {
            tag.store(tag_of(link) | SOUND, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn mapping(&self) -> &Mapping {
        self.window.mapping()
    }

    /// Whether this opener has verified or written the page, through whatever link.
    #[inline]
    pub fn has_met(&self, page: PageNo) -> bool {
        self.window.get(saturate(page.0), 1).is_some_and(|(_, tag)| tag.load(Ordering::Relaxed) != 0)
    }

    /// Lets `fill` write free pages through the writable map, if there is one and this opener has met them before. For
    /// others the system might first have to read them from the disk, or to find room on it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn overwrite<T>(&self, page: PageNo, pages: u64, fill: impl FnOnce(&mut [u8]) -> T) -> Option<T> {
        let is_met = |tag: &AtomicU32| tag.load(Ordering::Relaxed) != 0;
        self.window.overwrite(saturate(page.0), saturate(pages), is_met, fill)
    }

    /// Starts loading the tag of a stored page, and the part of the page that `prefetch` picks.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefetch(&self, link: &Link, prefetch: impl FnOnce(&[u8])) {
        if let (None, Some((bytes, tag))) = (link.draft_index(), self.window.get(saturate(link.page().0), 1))
        {
            prefetch(bytes);
            crate::page::prefetch(std::slice::from_ref(tag));
        }
    }

    /// Asks for pages that will be needed soon, if the system will not do so by itself.
    #[inline]
    pub fn read_ahead(&self, page: PageNo, pages: u64) {
        if self.random {
            self.mapping().read_ahead(saturate(self.size.offset(page)), saturate(self.size.span(pages)));
        }
    }

    /// Reads ahead for these pages, adjacent ones in one request.
    pub fn read_ahead_all(&self, links: impl Iterator<Item = Link>) {
        if self.random {
            let mut pages: Vec<_> =
                links.filter(|link| link.draft_index().is_none()).map(|link| link.page()).collect();
            pages.sort_unstable();
            pages.chunk_by(|a, b| a.plus(1) == *b).for_each(|run| self.read_ahead(run[0], run.len() as u64));
        }
    }

    /// Maps these pages with one call in place of many faults, if they lie close together.
    pub fn map_ahead(&self, links: impl Iterator<Item = Link>) {
        let pages = links.filter(|link| link.draft_index().is_none()).map(|link| link.page().0);
        let (low, high, count) = pages
            .fold((u64::MAX, 0, 0), |(low, high, count), page| (low.min(page), high.max(page), count + 1));
        if count >= 16 && high - low < 2 * count && high < self.end().0 {
            self.mapping().populate(self.size.span(low) as usize, self.size.span(high + 1 - low) as usize);
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn verify(&self, link: &Link, bytes: &[u8], tag: &AtomicU32) -> Result<()> {
        if tag.load(Ordering::Relaxed) & self.trusted == tag_of(link) {
            return Ok(());
        }
        std::hint::cold_path();
        if self.verify == Verify::Never {
            Ok(())
        } else {
            compare_checksum(link.page(), [link.checksum(), tag_of(link)], bytes, tag)
        }
    }
}

fn trusted_bits(verify: Verify) -> u32 {
    if verify == Verify::Always { 0 } else { !SOUND }
}

/// It takes the parts of a link, which lets a search keep that in registers.
#[cold]
fn compare_checksum(page: PageNo, [sum, verified]: [u32; 2], bytes: &[u8], tag: &AtomicU32) -> Result<()> {
    if checksum(bytes) != sum {
        tag.store(0, Ordering::Relaxed);
        return Err(Error::damaged(page.0, "its checksum does not match"));
    }
    if tag.load(Ordering::Relaxed) & !SOUND != verified {
        tag.store(verified, Ordering::Relaxed);
    }
    Ok(())
}

/// Pages are reused, so a tag says which link the page was verified through. It is never zero.
#[inline]
fn tag_of(link: &Link) -> u32 {
    (link.fingerprint() | 2) & !SOUND
}

#[cold]
fn outside(page: PageNo) -> Error {
    Error::damaged(page.0, "it lies outside the file's data pages")
}

#[cold]
pub fn malformed(page: PageNo) -> Error {
    Error::damaged(page.0, "its content is malformed")
}
