//! The unit of the index: the links that one page holds.

use super::piece_header::sum_of;
use crate::page::{CommitId, Link, MAX_DEPTH, PageNo, PageSize, put_varint, take, take_varint};

/// How high a link's target stands in a commit. All that it links to has a lower rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(u8);

impl Rank {
    pub const VALUE: Rank = Rank(0);
    /// The meta record.
    pub const TOP: Rank = Rank(2 * MAX_DEPTH as u8 + 1);

    pub fn of_page(level: usize, in_catalog: bool) -> Rank {
        debug_assert!(level < MAX_DEPTH);
        Rank((1 + level + usize::from(in_catalog) * MAX_DEPTH) as u8)
    }

    /// The bytes of a target of this rank.
    pub fn len_of(self, link: &Link, size: PageSize) -> u64 {
        if self == Rank::VALUE { link.count() } else { size.span(1) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Child {
    pub link: Link,
    pub rank: Rank,
    /// The number of the piece that has its node, if it holds links.
    pub holder: Option<u64>,
}

/// The meta record's node has a link of zeros.
pub struct Node {
    pub link: Link,
    pub children: Vec<Child>,
}

impl Node {
    /// No page has more than 3,000 links, and none of those takes 40 bytes.
    pub const MAX_LEN: usize = 1 << 17;

    /// With its length before it and its checksum after.
    pub fn encode(&self) -> Vec<u8> {
        let mut body = self.link.to_bytes().to_vec();
        for Child { link, rank, holder } in &self.children {
            body.push(rank.0);
            let count = link.count() << 1 | u64::from(link.has_overflow());
            for number in [link.page().0, link.birth().0, count, holder.unwrap_or(0)] {
                put_varint(&mut body, number);
            }
            body.extend(link.checksum().to_le_bytes());
        }
        let sum = sum_of(&body);
        body.extend(sum.to_le_bytes());
        debug_assert!(body.len() <= Node::MAX_LEN);
        [&(body.len() as u32).to_le_bytes()[..], &body].concat()
    }

    /// Takes what follows the length.
    pub fn decode(bytes: &[u8]) -> Option<Node> {
        let (mut body, _) =
            bytes.split_last_chunk().filter(|(body, sum)| sum_of(body).to_le_bytes() == **sum)?;
        let body = &mut body;
        let mut node = Node { link: Link::from_bytes(&take(body)?), children: Vec::new() };
        while let Some([rank]) = take(body) {
            let (page, birth) = (PageNo(take_varint(body)?), CommitId(take_varint(body)?));
            let (count, holder, checksum) =
                (take_varint(body)?, take_varint(body)?, u32::from_le_bytes(take(body)?));
            if page >= PageNo::LIMIT || birth > CommitId::MAX || Rank(rank) >= Rank::TOP {
                return None;
            }
            let link = Link::stored(page, birth, count >> 1, count & 1 != 0, checksum);
            node.children.push(Child { link, rank: Rank(rank), holder: (holder != 0).then_some(holder) });
        }
        Some(node)
    }
}
