//! Reading stored pages from the file's map or the write cache. Each is checked against the file's end and its link's checksum.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::trust::{Fingerprint, Trust, Verify};
use crate::cache::CacheView;
use crate::collections::sort_by_number;
use crate::error::{Error, ErrorKind, Result};
use crate::os::{Caching, Generation, Mapping, SharedFlag, Window, saturate};
use crate::page::{Link, PageNo, PageSize, checksum, copy_and_checksum};

/// The pages of one snapshot, or of a write transaction.
#[derive(Clone)]
pub struct Pages {
    window: Window,
    /// `None` if the file has all the pages.
    cache: Option<CacheView>,
    size: PageSize,
    trust: Trust,
    /// The system does no readahead, so whoever knows what comes next asks for it.
    random: bool,
    generation: Generation,
}

impl Pages {
    /// The file and the map must both reach `end`.
    pub fn new(map: Arc<Mapping>, size: PageSize, end: PageNo, verify: Verify, random: bool) -> Pages {
        Pages::trusting(map, size, end, Trust::new(verify, SharedFlag::never_set()), random)
    }

    /// Like [`new`](Self::new), for the pages of an open database.
    pub fn trusting(map: Arc<Mapping>, size: PageSize, end: PageNo, trust: Trust, random: bool) -> Pages {
        let window = Window::new(map, size.first_page().0 as usize..saturate(end.0), size.bytes());
        Pages { window, cache: None, size, trust, random, generation: Generation::current() }
    }

    /// Changes which forked children may use them.
    #[inline]
    pub fn usable_in(self, generation: Generation) -> Pages {
        Pages { generation, ..self }
    }

    /// Has them look in the write cache for the newest pages.
    #[inline]
    pub fn with_cache(self, cache: Option<CacheView>) -> Pages {
        Pages { cache, ..self }
    }

    #[inline]
    pub fn cache(&self) -> Option<&CacheView> {
        self.cache.as_ref()
    }

    /// A writer always verifies, or damage could steer it: a delete might miss its key, or free another's pages.
    pub fn for_writer(self) -> Pages {
        let is_off = self.trust.setting() == Verify::Never;
        let trust = if is_off { self.trust.with_setting(Verify::Once) } else { self.trust };
        Pages { trust, ..self }
    }

    pub fn verifying(&self, verify: Verify) -> Pages {
        Pages { trust: self.trust.with_setting(verify), ..self.clone() }
    }

    /// Whether both reach the same pages through the same maps.
    #[inline]
    pub fn has_window_of(&self, other: &Pages) -> bool {
        std::ptr::eq(self.mapping(), other.mapping())
            && self.end() == other.end()
            && self.cache == other.cache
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

    /// Comes before a search, or a step to another leaf. It lets old verifications expire.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn begin_access(&self) -> Result<()> {
        self.trust.refresh();
        self.check_process()
    }

    /// A page that is not verified. It is only for prefetching, or was verified earlier through its link.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn peek(&self, page: PageNo) -> Option<&[u8]> {
        let (in_file, _) = self.window.get(saturate(page.0), 1)?;
        Some(self.cache.as_ref().and_then(|cache| cache.find_page(page)).unwrap_or(in_file))
    }

    /// Finds what a link leads to. Only a single page can be in a frame.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn locate(&self, link: &Link, pages: u64) -> Result<Located<'_>> {
        let found = self.window.get(saturate(link.page().0), saturate(pages));
        let (bytes, tag) = found.ok_or_else(|| outside(link.page()))?;
        if let Some(cache) = &self.cache {
            std::hint::cold_path();
            // A copy, so that a search can keep its link in registers.
            if let Some(bytes) = cache.find(*link).filter(|_| pages == 1) {
                return Ok(Located { bytes, tag, fingerprint: Fingerprint::of(link).in_frame() });
            }
        }
        Ok(Located { bytes, tag, fingerprint: Fingerprint::of(link) })
    }

    /// The page that a link leads to. What `prefetch` asks for arrives together with the tag.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn page(&self, link: &Link, prefetch: impl FnOnce(&[u8])) -> Result<&[u8]> {
        let page = self.locate(link, 1)?;
        prefetch(page.bytes);
        self.verify(link, page)
    }

    /// Like [`page`](Self::page), for a caller who will copy the page, and verifies it then. So one that this connection wrote
    /// is not hashed twice. The bytes must not reach a user.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn page_to_copy(&self, link: &Link, prefetch: impl FnOnce(&[u8])) -> Result<&[u8]> {
        let page = self.locate(link, 1)?;
        prefetch(page.bytes);
        if Trust::is_written(page.tag, Fingerprint::of(link)) {
            Ok(page.bytes)
        } else {
            self.verify(link, page)
        }
    }

    pub fn overflow(&self, link: &Link) -> Result<&[u8]> {
        let value = self.locate_overflow(link)?;
        self.trust.refresh();
        self.verify(link, value)
    }

    /// An overflow value whose bytes are about to get a new checksum. It is hashed whatever its tag says.
    pub fn overflow_to_copy(&self, link: &Link) -> Result<&[u8]> {
        let Located { bytes, tag, .. } = self.locate_overflow(link)?;
        expect_checksum(link.page(), checksum(bytes) == link.checksum(), tag).map(|()| bytes)
    }

    fn locate_overflow(&self, link: &Link) -> Result<Located<'_>> {
        let pages = self.size.pages_for(link.count());
        let value = self.locate(link, pages)?;
        if pages > 1 {
            self.read_ahead(link.page(), pages);
        }
        Ok(Located { bytes: &value.bytes[..link.count() as usize], ..value })
    }

    /// A page whose entries are about to be carried into dirty pages. It is hashed whatever its tag says.
    pub fn page_to_edit(&self, link: &Link, validate: impl FnOnce(&[u8]) -> bool) -> Result<&[u8]> {
        let page = self.locate(link, 1)?;
        self.admit(link, page, checksum(page.bytes), validate).map(|()| page.bytes)
    }

    /// Copies a page into a dirty page, and verifies the bytes in the pass that copies them. So no damage can get a new checksum.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn copy_page(&self, link: &Link, to: &mut [u8], validate: impl FnOnce(&[u8]) -> bool) -> Result<()> {
        let page = self.locate(link, 1)?;
        let sum = copy_and_checksum(page.bytes, to, Caching::Keep);
        self.admit(link, Located { bytes: to, ..page }, sum, validate)
    }

    /// Accepts a page for editing if its hash, `sum`, is the link's, and it is well formed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn admit(
        &self,
        link: &Link,
        page: Located<'_>,
        sum: u32,
        validate: impl FnOnce(&[u8]) -> bool,
    ) -> Result<()> {
        expect_checksum(link.page(), sum == link.checksum(), page.tag)?;
        if !self.is_well_formed(page, Fingerprint::of(link)) {
            std::hint::cold_path();
            if !validate(page.bytes) {
                return Err(malformed(link.page()));
            }
            self.trust.mark_verified(page.tag, page.fingerprint, true);
        }
        Ok(())
    }

    /// Whether the page is known to be well formed, provided that it matches the checksum of `link`. Where it lies plays no part.
    #[inline]
    fn is_well_formed(&self, page: Located<'_>, link: Fingerprint) -> bool {
        self.trust.is_well_formed(page.tag, link) || self.trust.is_well_formed(page.tag, link.in_frame())
    }

    /// Notes that this connection wrote a page, which may lie past the end. An edit then need not validate it.
    #[inline]
    pub fn note_written(&self, link: &Link) {
        if let Some(tag) = self.mapping().tags().get(saturate(link.page().0)) {
            Trust::mark_written(tag, Fingerprint::of(link));
        }
    }

    #[inline]
    pub fn mapping(&self) -> &Mapping {
        self.window.mapping()
    }

    /// Whether this connection has verified or written the page, through whatever link.
    #[inline]
    pub fn has_met(&self, page: PageNo) -> bool {
        self.window.get(saturate(page.0), 1).is_some_and(|(_, tag)| tag.load(Ordering::Relaxed) != 0)
    }

    /// Starts loading the tag of a stored page, and the part of the page that `prefetch` picks.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefetch(&self, link: &Link, prefetch: impl FnOnce(&[u8])) {
        if let (None, Some((bytes, tag))) = (link.dirty_index(), self.window.get(saturate(link.page().0), 1))
        {
            let bytes = self.cache.as_ref().and_then(|cache| cache.find(*link)).unwrap_or(bytes);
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
                links.filter(|link| link.dirty_index().is_none()).map(|link| link.page()).collect();
            sort_by_number(&mut pages, |page| page.0);
            pages
                .chunk_by(|a, b| a.plus(1) == *b)
                .for_each(|extent| self.read_ahead(extent[0], extent.len() as u64));
        }
    }

    /// Maps these pages with one call in place of many faults, if they lie close together.
    pub fn map_ahead(&self, links: impl Iterator<Item = Link>) {
        let pages = links.filter(|link| link.dirty_index().is_none()).map(|link| link.page().0);
        let (low, high, count) = pages
            .fold((u64::MAX, 0, 0), |(low, high, count), page| (low.min(page), high.max(page), count + 1));
        if count >= 16 && high - low < 2 * count && high < self.end().0 {
            self.mapping().populate(self.size.span(low) as usize, self.size.span(high + 1 - low) as usize);
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn verify<'p>(&self, link: &Link, page: Located<'p>) -> Result<&'p [u8]> {
        if self.trust.is_verified(page.tag, page.fingerprint) {
            return Ok(page.bytes);
        }
        std::hint::cold_path();
        self.verify_anew(
            link.page(),
            (link.checksum(), Fingerprint::of(link)),
            page.bytes,
            (page.tag, page.fingerprint),
        )?;
        Ok(page.bytes)
    }

    /// It takes the parts of a link and of a page, which lets a search keep those in registers.
    #[cold]
    fn verify_anew(
        &self,
        page: PageNo,
        (sum, link): (u32, Fingerprint),
        bytes: &[u8],
        (tag, fingerprint): (&AtomicU32, Fingerprint),
    ) -> Result<()> {
        self.mapping().count_read(self.trust.period());
        if self.trust.setting() == Verify::Never {
            return Ok(());
        }
        expect_checksum(page, checksum(bytes) == sum, tag)?;
        self.trust.mark_verified(
            tag,
            fingerprint,
            self.is_well_formed(Located { bytes, tag, fingerprint }, link),
        );
        Ok(())
    }
}

/// What a link leads to, not yet verified.
#[derive(Clone, Copy)]
struct Located<'p> {
    bytes: &'p [u8],
    tag: &'p AtomicU32,
    /// What the tag holds once these very bytes have been verified.
    fingerprint: Fingerprint,
}

/// Clears the tag of a page that does not match, so that no reader goes on trusting it.
#[inline]
fn expect_checksum(page: PageNo, matches: bool, tag: &AtomicU32) -> Result<()> {
    if !matches {
        tag.store(0, Ordering::Relaxed);
        return Err(mismatch(page));
    }
    Ok(())
}

#[cold]
fn mismatch(page: PageNo) -> Error {
    Error::damaged(page.0, "its checksum does not match")
}

#[cold]
fn outside(page: PageNo) -> Error {
    Error::damaged(page.0, "it lies outside the file's data pages")
}

#[cold]
pub fn malformed(page: PageNo) -> Error {
    Error::damaged(page.0, "its content is malformed")
}
