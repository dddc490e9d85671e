//! The map of the data file, and the pages that it gives to a commit.

use std::sync::Arc;

use super::{Access, Store};
use crate::error::Result;
use crate::os::{self, Mapping};
use crate::page::PageNo;
use crate::tree::{Pages, Verify};

/// A file below this size is never taken to be larger than memory.
const ALWAYS_CACHED: u64 = 16 << 20;

#[derive(Default)]
pub struct FileView {
    /// Snapshots keep older maps alive, so a borrowed slice never moves.
    map: Option<Arc<Mapping>>,
    /// The file was once seen to be this long. It shrinks only past every pin (invariant 2).
    seen_len: u64,
    memory: Option<u64>,
    random: bool,
}

impl FileView {
    /// For a map that stands in for the file, and is never replaced.
    pub fn fixed(map: Arc<Mapping>) -> FileView {
        FileView { seen_len: map.len() as u64, map: Some(map), ..FileView::default() }
    }
}

impl Store {
    /// A writer always verifies, or damage could steer it: a delete might miss its key, or free another's pages.
    pub fn writer_pages(&self, end: PageNo) -> Result<Pages> {
        let pages = self.pages(end)?;
        Ok(if self.config.verify == Verify::Never { pages.verifying(Verify::Once) } else { pages })
    }

    /// The pages below `end`, or those that the file has if it is shorter.
    pub fn pages(&self, end: PageNo) -> Result<Pages> {
        let (size, mut view) = (self.page_size(), self.view.lock());
        if size.offset(end) > view.seen_len {
            view.seen_len = self.file.len()?;
        }
        let end = end.min(PageNo(view.seen_len / size.span(1)));
        let len = size.offset(end);
        let map = match &view.map {
            Some(map) if map.len() as u64 >= len => map.clone(),
            _ => {
                let file = self.file.as_file();
                let mut map = Mapping::new(file, len.max(size.span(1)) as usize, size.bytes())?;
                if self.config.write_map && !self.config.read_only {
                    map.add_writable(file);
                }
                let map = Arc::new(map);
                (view.map, view.random) = (Some(map.clone()), false);
                map
            }
        };
        let wants_random = match self.config.access {
            Access::Auto => {
                len > ALWAYS_CACHED && len > *view.memory.get_or_insert_with(os::available_memory)
            }
            access => access == Access::Random,
        };
        if wants_random && !view.random {
            map.expect_random_reads();
            view.random = true;
        }
        Ok(Pages::new(map, size, end, self.config.verify, view.random))
    }
}
