//! Reading a chain's index from the top, only as far as it differs from a snapshot.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use super::bad;
use super::entry::Piece;
use super::node::{Child, Node, Rank};
use super::piece_header::Totals;
use super::placed::Placed;
use super::source::Item;
use crate::collections::{VecMap, sort_by_key};
use crate::error::{Error, Result};
use crate::page::{Link, PageNo, take_u64};
use crate::tree::Pages;

/// Links of a chain's last commit.
#[derive(Default)]
pub struct Known(HashMap<PageNo, Child>);

impl Known {
    pub fn get(&self, item: &Item) -> Option<Child> {
        self.0.get(&item.link.page()).copied().filter(|old| (old.link, old.rank) == (item.link, item.rank()))
    }

    pub fn with_nodes(&self) -> Known {
        Known(
            self.0.iter().filter(|(_, old)| old.holder.is_some()).map(|(page, old)| (*page, *old)).collect(),
        )
    }

    pub fn remove(&mut self, link: &Link) -> Option<Child> {
        self.0.get(&link.page()).filter(|old| old.link == *link)?;
        self.0.remove(&link.page())
    }
}

/// What a snapshot has in common with a chain.
pub struct Overlap {
    /// Among others, the top link of each subtree that they share.
    pub known: Known,
    pub shares_any: bool,
    /// Of all that is not shared.
    pub new_bytes: u64,
}

pub struct Index<'c> {
    chain: &'c [Piece<'c>],
    /// The file last read, with its place in the chain. A chain may be longer than a process may open files.
    open: Option<(usize, File)>,
    known: Known,
    /// Known links whose nodes have not been read.
    closed: VecMap<Rank, Vec<Child>>,
}

impl<'c> Index<'c> {
    /// The chain must not be empty.
    pub fn new(chain: &'c [Piece<'c>]) -> Index<'c> {
        let holder = chain.last().map(|piece| piece.header.number);
        let top = Child { link: Link::default(), rank: Rank::TOP, holder };
        let mut closed = VecMap::new();
        closed.insert(Rank::TOP, vec![top]);
        Index { chain, open: None, known: Known::default(), closed }
    }

    /// Every link of the last commit.
    pub fn all(mut self) -> Result<Known> {
        while let Some((_, parents)) = self.closed.pop_last() {
            self.expand(parents)?;
        }
        Ok(self.known)
    }

    /// Goes down both sides a rank at a time, and below no link that both have. By then each side has shown all its
    /// links of that rank that are not below a shared one, wherever splits, merges and renames have moved them.
    pub fn compare(mut self, roots: Vec<Item>, pages: &Pages) -> Result<Overlap> {
        let (mut waiting, mut shares_any, mut new_bytes) = (VecMap::<Rank, Vec<Item>>::new(), false, 0u64);
        let (mut found, mut links_left) = (roots, pages.end().0);
        loop {
            found.drain(..).for_each(|item| waiting.get_or_default(item.rank()).push(item));
            let Some((rank, mut items)) = waiting.pop_last() else {
                return Ok(Overlap { known: self.known, shares_any, new_bytes });
            };
            while let Some((_, parents)) = self.closed.pop_last_if(|&higher| higher > rank) {
                self.expand(parents)?;
            }
            let mut shared = HashSet::new();
            items.retain(|item| self.known.get(item).map(|old| shared.insert(old.link.page())).is_none());
            self.closed.get_or_default(rank).retain(|old| !shared.contains(&old.link.page()));
            shares_any |= !shared.is_empty();
            pages.read_ahead_all(items.iter().filter(|item| item.may_hold_links()).map(|item| item.link));
            for item in items {
                new_bytes = new_bytes.saturating_add(rank.len_of(&item.link, pages.size()));
                if item.may_hold_links() {
                    let (_, below) = item.read(pages)?;
                    links_left =
                        links_left.checked_sub(below.len() as u64).ok_or_else(|| item.linked_twice())?;
                    found.extend(below);
                }
            }
        }
    }

    /// The first page of every link of the last commit. Unlike [`all`](Self::all), it takes four bytes a page.
    pub fn first_pages(mut self) -> Result<Placed> {
        let (mut pages, mut parents) =
            (Placed::default(), self.closed.remove(&Rank::TOP).unwrap_or_default());
        while let Some(parent) = parents.pop() {
            for child in self.children_of(&parent)? {
                if pages.holds(&child.link, 1) {
                    return Err(self.damaged(&parent));
                }
                pages.add(&child.link, 1);
                parents.extend(child.holder.map(|_| child));
            }
        }
        Ok(pages)
    }

    fn expand(&mut self, mut parents: Vec<Child>) -> Result<()> {
        sort_by_key(&mut parents, |parent| (parent.holder, parent.link.page()));
        for parent in parents {
            for child in self.children_of(&parent)? {
                if self.known.0.insert(child.link.page(), child).is_some() {
                    return Err(self.damaged(&parent));
                }
                if child.holder.is_some() {
                    self.closed.get_or_default(child.rank).push(child);
                }
            }
        }
        Ok(())
    }

    fn children_of(&mut self, parent: &Child) -> Result<Vec<Child>> {
        let place = self.place_of(parent);
        let node = self.find(place, parent.link.page()).map_err(|error| error.at(self.chain[place].path))?;
        let is_sound = |node: &Node| {
            node.link == parent.link && node.children.iter().all(|child| child.rank < parent.rank)
        };
        node.filter(is_sound).map(|node| node.children).ok_or_else(|| self.damaged(parent))
    }

    /// Where in the chain a link's node is. Pruning has merged all before the first piece into it.
    fn place_of(&self, link: &Child) -> usize {
        let place = link.holder.unwrap_or(0).saturating_sub(self.chain[0].header.number);
        place.min(self.chain.len() as u64 - 1) as usize
    }

    fn damaged(&self, link: &Child) -> Error {
        let piece = self.chain[self.place_of(link)];
        bad(format!("the index of backup {} is damaged", piece.header.number)).at(piece.path)
    }

    fn find(&mut self, place: usize, page: PageNo) -> Result<Option<Node>> {
        let (piece, totals) = (self.chain[place], self.chain[place].totals);
        let file = self.open.take().filter(|(open, _)| *open == place);
        let (_, file) =
            self.open.insert(file.map_or_else(|| piece.open().map(|(file, _)| (place, file)), Ok)?);
        let mut read = |offset: u64, len: u64| {
            let mut bytes = Vec::with_capacity(len as usize);
            file.seek(SeekFrom::Start(offset.min(totals.bytes)))?;
            file.take(len).read_to_end(&mut bytes).map(|_| bytes)
        };
        let mut entries = 0..totals.nodes;
        while !entries.is_empty() {
            let middle = entries.start.midpoint(entries.end);
            let entry = read(totals.table_offset() + middle * Totals::ENTRY, Totals::ENTRY)?;
            let entry = &mut &entry[..];
            let Some((found, offset)) = take_u64(entry).zip(take_u64(entry)) else { break };
            if found == page.0 {
                let Ok(len) = read(offset, 4)?.try_into().map(u32::from_le_bytes) else { break };
                return Ok(Node::decode(&read(offset + 4, u64::from(len).min(Node::MAX_LEN as u64))?));
            }
            entries = if found < page.0 { middle + 1..entries.end } else { entries.start..middle };
        }
        Ok(None)
    }
}
