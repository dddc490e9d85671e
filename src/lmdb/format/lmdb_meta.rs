//! The two meta pages, and the record that describes a tree.

use super::storage::Storage;
use super::variant::{Layout, u16_at, u32_at, unsupported};
use crate::dump::flags::TableFlags;
use crate::error::{Error, ErrorKind, Result};

const META_PAGE: u16 = 0x08;
const ENCRYPTED: u16 = 0x2000;
/// The longest meta record of any layout, with its page header.
const META_BYTES: usize = 160;
const PAGE_SIZE_BITS: std::ops::RangeInclusive<u32> = 8..=16;

/// The record of one tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tree {
    /// The page that holds this record, to blame if it is wrong.
    pub holder: u64,
    /// The size of an item in this tree's packed leaves.
    pub item_size: u32,
    pub flags: TableFlags,
    pub depth: u16,
    pub branch_pages: u64,
    pub leaf_pages: u64,
    pub overflow_pages: u64,
    /// Counts every duplicate.
    pub entries: u64,
    pub root: Option<u64>,
}

impl Tree {
    /// Before LMDB 0.9.36 this leaves out the pages of trees of duplicates.
    pub fn pages(&self) -> u64 {
        self.branch_pages.saturating_add(self.leaf_pages).saturating_add(self.overflow_pages)
    }

    /// `None` unless `bytes` are exactly one record.
    pub(super) fn decode(layout: Layout, bytes: &[u8], holder: u64) -> Option<Tree> {
        let word = |index: usize| layout.word_at(bytes, 8 + index * layout.word);
        (bytes.len() == layout.tree_record()).then_some(Tree {
            holder,
            item_size: u32_at(bytes, 0)?,
            flags: TableFlags::from_bits(u16_at(bytes, 4)?),
            depth: u16_at(bytes, 6)?,
            branch_pages: word(0)?,
            leaf_pages: word(1)?,
            overflow_pages: word(2)?,
            entries: word(3)?,
            root: Some(word(4)?).filter(|&root| root != layout.no_page()),
        })
    }
}

/// One meta page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Meta {
    pub layout: Layout,
    pub page_size: usize,
    /// Zero unless the environment asks for a fixed address.
    pub map_address: u64,
    pub map_size: u64,
    pub free: Tree,
    pub main: Tree,
    pub last_page: u64,
    pub txn: u64,
}

impl Meta {
    /// Reads meta page `number` at `offset`. `None` if no magic is there.
    fn read(storage: &Storage, number: u64, offset: u64) -> Result<Option<Meta>> {
        let mut buffer = [0; META_BYTES];
        let len = storage.read_at(&mut buffer, offset)?;
        let page = &buffer[..len];
        let Some(layout) = Layout::detect(page)? else { return Ok(None) };
        let meta = Meta::decode(layout, page, number)
            .ok_or_else(|| Error::damaged(number, "the file ends inside LMDB's meta page"))?;
        if layout.word_at(page, 0) != Some(number)
            || u16_at(page, layout.header() - 6).is_none_or(|flags| flags & META_PAGE == 0)
        {
            return Err(Error::damaged(number, "LMDB's meta page has a wrong header"));
        }
        if !meta.page_size.is_power_of_two() || !PAGE_SIZE_BITS.contains(&meta.page_size.ilog2()) {
            return Err(Error::damaged(number, format!("LMDB's page size is given as {}", meta.page_size)));
        }
        let env_flags = u16_at(page, layout.meta_trees() + 4).unwrap_or(0);
        if layout.version > 1 && env_flags & ENCRYPTED != 0 {
            return Err(unsupported(format!(
                "this LMDB database ({}) is encrypted; run `mdb_dump -a -m MODULE -w PASSWORD` on it, \
                 and give the output to `mdbx-load`",
                meta.describe()
            )));
        }
        Ok(Some(meta))
    }

    fn decode(layout: Layout, page: &[u8], number: u64) -> Option<Meta> {
        let (trees, record) = (layout.meta_trees(), layout.tree_record());
        let tree = |at: usize| Tree::decode(layout, page.get(at..at + record)?, number);
        let free = tree(trees)?;
        Some(Meta {
            layout,
            page_size: free.item_size as usize,
            map_address: layout.word_at(page, trees - 2 * layout.word)?,
            map_size: layout.word_at(page, trees - layout.word)?,
            // The free list's flags field holds the environment's flags.
            free: Tree { flags: TableFlags::INTEGER_KEY, ..free },
            main: tree(trees + record)?,
            last_page: layout.word_at(page, trees + 2 * record)?,
            txn: layout.word_at(page, trees + 2 * record + layout.word)?,
        })
    }

    /// Names the version, word size, byte order and page size.
    pub fn describe(&self) -> String {
        self.layout.describe("little-endian", self.page_size as u32)
    }

    /// Reads both meta pages and gives the newer. If one is damaged, gives the other and the damage.
    pub(super) fn newest(storage: &Storage) -> Result<(Meta, Option<Error>)> {
        let first = match Meta::read(storage, 0, 0) {
            Ok(Some(first)) => first,
            Ok(None) => {
                let second = Meta::find_second(storage).ok_or(ErrorKind::NotADatabase)?;
                return Ok((second, Some(Error::damaged(0, "LMDB's first meta page has no magic"))));
            }
            Err(error) => return Ok((Meta::find_second(storage).ok_or_else(|| error.clone())?, Some(error))),
        };
        Ok(match Meta::read(storage, 1, first.page_size as u64) {
            Ok(Some(second)) if (second.layout, second.page_size) == (first.layout, first.page_size) => {
                (if second.txn > first.txn { second } else { first }, None)
            }
            Ok(_) => {
                (first, Some(Error::damaged(1, "LMDB's second meta page is missing or unlike the first")))
            }
            Err(error) => (first, Some(error)),
        })
    }

    /// Looks for meta page 1 without the page size that page 0 would give.
    fn find_second(storage: &Storage) -> Option<Meta> {
        PAGE_SIZE_BITS.into_iter().find_map(|bits| {
            Meta::read(storage, 1, 1 << bits).ok().flatten().filter(|meta| meta.page_size == 1 << bits)
        })
    }
}
