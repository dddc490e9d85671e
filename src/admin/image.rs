//! Writing a whole new data file, an [`Image`], from front to back and without a transaction.

use std::io::Write;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::os::{self, DataFile, Disk, EarlySync, FileAccess, HUGE_PAGE, Temporary};
use crate::page::{CommitId, Fill, Identity, Layout, Meta, PageNo, PageSize, Shape, TableRecord};
use crate::store::Location;
use crate::tree::{Builder, ExtentSink, Tree};

/// Where a new data file goes.
pub enum Destination<'d> {
    /// The file appears, synced, only when it is complete. Nothing is ever replaced.
    Path { location: Location, access: FileAccess, disk: Arc<dyn Disk> },
    /// The meta page comes last, so a stream that ends early is no database.
    Stream(&'d mut dyn Write),
}

enum Out<'o> {
    File(&'o DataFile),
    Stream(&'o mut dyn Write),
}

/// Takes the data pages of a new file in order.
pub struct Image<'o> {
    out: Out<'o>,
    identity: Identity,
    /// How full the leaves of tables are packed.
    pub leaf_fill: Fill,
    /// About how long the file will be, if that is known.
    pub expected_len: u64,
    buffer: Vec<u8>,
    /// The bytes that the buffer takes before it is written.
    room: usize,
    /// The bytes before the buffer.
    offset: u64,
}

impl Destination<'_> {
    /// `fill` writes the pages, and completes the record of an empty database that it is given.
    pub fn write(
        self,
        page_size: PageSize,
        fill: impl FnOnce(&mut Image<'_>, &mut Meta) -> Result<()>,
    ) -> Result<()> {
        self.write_as(Identity::new(page_size), fill)
    }

    /// Like [`write`](Self::write), with the identity of a file that descends from another.
    pub fn write_as(
        self,
        identity: Identity,
        fill: impl FnOnce(&mut Image<'_>, &mut Meta) -> Result<()>,
    ) -> Result<()> {
        match self {
            Destination::Stream(stream) => Image::write(Out::Stream(stream), identity, fill),
            Destination::Path { location, access, disk } => {
                create_file(&location, access, disk, |file| Image::write(Out::File(file), identity, fill))
                    .map_err(|error| if error.os_code().is_some() { error.at(&location.data) } else { error })
            }
        }
    }
}

/// Makes a data file, which gets its name once `fill` has succeeded. Otherwise nothing is left.
pub fn create_file<T>(
    location: &Location,
    access: FileAccess,
    disk: Arc<dyn Disk>,
    fill: impl FnOnce(&DataFile) -> Result<T>,
) -> Result<T> {
    let dirs = location.data.parent().map(Temporary::missing_dirs).unwrap_or_default();
    let (pending, _) =
        os::naming(|| location.start(access.clone(), disk)).map_err(|error| error.at(&location.data))?;
    let early_sync = EarlySync::start(pending.file());
    let filled = fill(pending.file())?;
    early_sync
        .finish()
        .and_then(|()| pending.publish())
        .map_err(|error| Error::from(error).at(&location.data))?;
    access.keep_directories(dirs);
    Ok(filled)
}

impl Image<'_> {
    /// The commit that a packed file's pages are born in.
    const BIRTH: CommitId = CommitId(1);

    fn write(
        out: Out<'_>,
        identity: Identity,
        fill: impl FnOnce(&mut Image<'_>, &mut Meta) -> Result<()>,
    ) -> Result<()> {
        let mut image = Image {
            out,
            identity,
            leaf_fill: Fill::FULL,
            expected_len: 0,
            buffer: Vec::new(),
            room: DataFile::MAX_WRITE,
            offset: 0,
        };
        let mut header = identity.streamed_file_header();
        if let Out::File(_) = image.out {
            header.fill(0);
        }
        image.append(&header)?;
        let mut meta = Meta::empty(identity, os::random_id() as u64, None);
        fill(&mut image, &mut meta)?;
        (meta.identity, meta.end, meta.synced_through) = (identity, image.end(), meta.id);
        if let Out::Stream(_) = image.out {
            meta.encode(&mut header);
            image.write_extent(&header)?;
        }
        image.drain()?;
        match image.out {
            Out::File(file) => Ok(file.write(0, &meta.file_header())?),
            Out::Stream(stream) => Ok(stream.flush()?),
        }
    }

    pub fn end(&self) -> PageNo {
        PageNo(self.identity.page_size.pages_for(self.offset + self.buffer.len() as u64))
    }

    fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(self.room - self.buffer.len()));
            self.buffer.extend_from_slice(now);
            if self.buffer.len() == self.room {
                self.drain()?;
            }
            bytes = later;
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        match &mut self.out {
            Out::File(file) => file.append(self.offset, &self.buffer)?,
            Out::Stream(stream) => stream.write_all(&self.buffer)?,
        }
        self.offset += self.buffer.len() as u64;
        self.buffer.clear();
        if self.offset.is_multiple_of(HUGE_PAGE) {
            let len = self.expected_len.max(self.offset + HUGE_PAGE);
            let is_huge =
                matches!(self.out, Out::File(_)) && os::suits_huge_pages(len, os::available_memory());
            self.room = if is_huge { HUGE_PAGE as usize } else { DataFile::MAX_WRITE };
        }
        Ok(())
    }

    /// Packs one table. `feed` calls its argument with each entry, in the table's order.
    pub fn pack_table(
        &mut self,
        layout: Layout,
        feed: impl FnOnce(&mut dyn FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<TableRecord> {
        let mut builder =
            Builder::new(layout.shape(), self.identity.page_size, Image::BIRTH).with_fill(self.leaf_fill);
        feed(&mut |key, value| builder.push(key, value, self))?;
        Ok(TableRecord { tree: builder.finish(self)?, layout })
    }

    /// Packs a table of another file. `passed` is told of each few entries.
    pub fn repack_table(
        &mut self,
        layout: Layout,
        tree: Tree<'_>,
        passed: impl FnMut(u64),
    ) -> Result<TableRecord> {
        let mut builder =
            Builder::new(layout.shape(), self.identity.page_size, Image::BIRTH).with_fill(self.leaf_fill);
        builder.push_tree(tree, self, passed)?;
        Ok(TableRecord { tree: builder.finish(self)?, layout })
    }

    /// Packs the catalog of these tables, whose names ascend, and enters it and the main table in `meta`.
    pub fn finish_packing(
        &mut self,
        main: TableRecord,
        named: &[(&[u8], TableRecord)],
        meta: &mut Meta,
    ) -> Result<()> {
        let mut builder = Builder::new(Shape::default(), self.identity.page_size, Image::BIRTH);
        named.iter().try_for_each(|(name, record)| builder.push(name, &record.to_bytes(), self))?;
        (meta.main, meta.catalog) = (main, builder.finish(self)?);
        meta.has_codec_names =
            main.layout.codecs.is_set() || named.iter().any(|(_, record)| record.layout.codecs.is_set());
        if self.end() > self.identity.page_size.first_page() {
            meta.id = Image::BIRTH;
        }
        Ok(())
    }
}

impl ExtentSink for Image<'_> {
    fn write_extent(&mut self, bytes: &[u8]) -> Result<PageNo> {
        let page = self.end();
        self.append(bytes)?;
        // The buffer is a whole number of pages, so the padding fits.
        self.buffer.resize(self.buffer.len().next_multiple_of(self.identity.page_size.bytes()), 0);
        if self.buffer.len() == self.room {
            self.drain()?;
        }
        Ok(page)
    }
}
