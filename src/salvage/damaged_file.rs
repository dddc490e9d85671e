//! A data file of which nothing is taken on trust. It is read and not mapped, so a bad sector costs only its page.

use std::path::Path;
use std::sync::Arc;

use super::guess;
use crate::collections::sort_by_key;
use crate::error::{ErrorKind, Result};
use crate::os::{self, DataFile, SystemDisk, saturate};
use crate::page::{
    Branch, LMDB_MAGIC, LMDB_MAGIC_OFFSETS, Layout, Link, MAX_DEPTH, META_PAGE_SIZE, META_PAGES_LEN, Meta,
    MetaPage, PageNo, PageSize, Shape, checksum,
};
use crate::wal::Records;

pub struct DamagedFile {
    file: DataFile,
    len: u64,
    pub size: PageSize,
    pub end: PageNo,
    /// The content of the intact meta pages, newest first.
    pub metas: Vec<Meta>,
    /// Whether a meta page is gone that may have held a newer commit than these, and whether both synced ones are.
    pub has_lost_meta_page: bool,
    pub has_lost_synced_meta_pages: bool,
}

/// The level that a page claims, and its links, if it can be read as a branch.
pub fn links_of(page: &[u8]) -> Option<(usize, impl Iterator<Item = Link>)> {
    let level =
        page.first().map(|&level| usize::from(level)).filter(|level| (1..MAX_DEPTH).contains(level))?;
    Some((level, Branch::new(page, level, Shape::default())?.links()))
}

impl DamagedFile {
    pub fn open(path: &Path) -> Result<DamagedFile> {
        let file = DataFile::new(os::open_to_read(path)?, Arc::new(SystemDisk));
        let (len, size) = (file.len()?, PageSize::DEFAULT);
        let mut damaged = DamagedFile {
            file,
            len,
            size,
            end: PageNo(0),
            metas: Vec::new(),
            has_lost_meta_page: false,
            has_lost_synced_meta_pages: false,
        };
        let start = damaged.bytes(0, 32).unwrap_or_default();
        if LMDB_MAGIC_OFFSETS.iter().any(|&at| start.get(at..at + 4) == Some(&LMDB_MAGIC.to_le_bytes())) {
            return Err(ErrorKind::LmdbDatabase.into());
        }
        let (mut stated, mut is_lost) = (None, Vec::new());
        for offset in (0..META_PAGES_LEN as u64).step_by(META_PAGE_SIZE) {
            let size = damaged.read_meta_page(offset)?;
            // The first two meta pages are the synced ones. The other two are blank until a commit needs them.
            let is_unused = is_lost.len() >= 2
                && damaged
                    .bytes(offset, META_PAGE_SIZE as u64)
                    .is_some_and(|page| page.iter().all(|&byte| byte == 0));
            is_lost.push(size.is_none() && !is_unused);
            stated = size.or(stated);
        }
        (damaged.has_lost_meta_page, damaged.has_lost_synced_meta_pages) =
            (is_lost.contains(&true), is_lost[0] && is_lost[1]);
        damaged.size = stated.unwrap_or_else(|| damaged.find_page_size());
        damaged.end = PageNo(len / damaged.size.span(1));
        if let (true, Some(_)) = (damaged.metas.is_empty(), stated) {
            // A copy that was written to a stream.
            damaged.read_meta_page(damaged.size.span(damaged.end.0.saturating_sub(1)))?;
            (damaged.has_lost_meta_page, damaged.has_lost_synced_meta_pages) = (false, false);
        }
        damaged.metas.retain(|meta| meta.identity.page_size == damaged.size);
        sort_by_key(&mut damaged.metas, |meta| std::cmp::Reverse(meta.id));
        Ok(damaged)
    }

    /// The number of commits that the newest meta page's WAL holds after that page's own, if it holds any.
    pub fn commits_in_wal(&self) -> Option<u64> {
        let meta = self.metas.first()?;
        let wal = meta.wal?;
        let blank = || vec![0; self.size.bytes()];
        let ring = Vec::from_iter(
            (0..wal.pages).flat_map(|page| self.page(wal.start.plus(page)).unwrap_or_else(blank)),
        );
        let newest = Records::after(meta.id, wal, &ring).traces().newest;
        (newest > meta.id).then(|| newest.0 - meta.id.0)
    }

    fn read_meta_page(&mut self, offset: u64) -> Result<Option<PageSize>> {
        Ok(match MetaPage::decode(&self.bytes(offset, META_PAGE_SIZE as u64).unwrap_or_default())? {
            MetaPage::Record(meta) => {
                let size = meta.identity.page_size;
                self.metas.push(*meta);
                Some(size)
            }
            MetaPage::InLastPage(identity) => Some(identity.page_size),
            MetaPage::Blank | MetaPage::Foreign | MetaPage::Damaged => None,
        })
    }

    /// A link that verifies settles it. Failing that, the size at which most cells agree with their key heads.
    fn find_page_size(&mut self) -> PageSize {
        let sizes = [4096, 8192, 16384, 32768, 65536].into_iter().flat_map(PageSize::new);
        let mut scores: Vec<_> = sizes.map(|size| (size, 0)).collect();
        for offset in (META_PAGES_LEN as u64..self.len).step_by(META_PAGE_SIZE) {
            for (size, score) in scores.iter_mut().filter(|(size, _)| offset % size.span(1) == 0) {
                self.size = *size;
                let Some(page) = self.bytes(offset, size.span(1)) else { continue };
                let below = links_of(&page).into_iter().flat_map(|(_, links)| links);
                let roots = guess::catalog_leaf(&page, *size)
                    .into_iter()
                    .flatten()
                    .map(|(_, record)| record.tree.root);
                if below.chain(roots).any(|link| self.target(&link).is_some()) {
                    return *size;
                }
                let layouts = guess::SORTED.map(|key_order| Layout { key_order, ..Layout::default() });
                let entries = layouts.iter().find_map(|layout| guess::entries(&page, layout, *size));
                *score += entries.map_or(0, |entries| entries.len());
            }
        }
        scores.into_iter().rev().max_by_key(|(_, score)| *score).map_or(PageSize::DEFAULT, |(size, _)| size)
    }

    fn bytes(&self, offset: u64, len: u64) -> Option<Vec<u8>> {
        let (len, mut bytes) = ((offset + len <= self.len).then_some(saturate(len))?, Vec::new());
        bytes.try_reserve_exact(len).ok()?;
        bytes.resize(len, 0);
        self.file.read(offset, &mut bytes).ok().map(|()| bytes)
    }

    pub fn page(&self, page: PageNo) -> Option<Vec<u8>> {
        self.bytes(self.size.offset(page), self.size.span(1)).filter(|_| page >= self.size.first_page())
    }

    /// Returns the page that a link leads to, if it matches the link's checksum.
    pub fn target(&self, link: &Link) -> Option<Vec<u8>> {
        self.page(link.page()).filter(|bytes| checksum(bytes) == link.checksum())
    }

    pub fn value(&self, link: &Link) -> Option<Vec<u8>> {
        self.bytes(self.size.offset(link.page()), link.count())
            .filter(|bytes| checksum(bytes) == link.checksum())
    }
}
