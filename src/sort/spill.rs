//! The spill file, which holds a sort's runs and its long values. It grows only at its end, and is never synced.
//!
//! A run is a series of blocks. Each has its length, a checksum, and whole records. The checksum also covers that of the
//! block before, starting from a random number that stays in memory. So a block that is damaged, stale or in the wrong place
//! is noticed before any record of it is read.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::batch::try_with_capacity;
use super::record::{Home, LongValue, Record, Visit};
use crate::error::{Error, ErrorKind, Result};
use crate::os::{self, DataFile, Disk};
use crate::page::checksum;

/// The most bytes in a block, unless it has only one record. A merge holds a block of each run.
pub const BLOCK: usize = 32 << 10;
const BLOCK_HEADER: usize = 8;

/// Where a spill file is made, if one is needed.
pub struct SpillSite {
    /// The database's data file. Its directory is on a disk that is meant for this data, as `/tmp` may not be.
    pub neighbour: PathBuf,
    pub disk: Arc<dyn Disk>,
}

/// Sorted records in the spill file.
#[derive(Clone, Copy)]
pub struct Run {
    start: u64,
    end: u64,
    seed: u32,
    longest_block: usize,
    /// The bytes of its records.
    pub size: u64,
}

pub struct SpillFile {
    site: SpillSite,
    /// It is made by the first write.
    file: Option<DataFile>,
    /// The end of the last write that succeeded.
    end: u64,
    is_full: bool,
}

impl SpillFile {
    pub fn new(site: SpillSite) -> SpillFile {
        SpillFile { site, file: None, end: 0, is_full: false }
    }

    /// Whether the last [`append`](Self::append) failed, as it does on a full disk.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Passes over the failure of an [`append`](Self::append) that the caller can do without.
    pub fn unless_full(&self, appended: Result<()>) -> Result<()> {
        if self.is_full { Ok(()) } else { appended }
    }

    /// Runs `write`, which adds values or runs. If it fails, the disk gets back the space of all that it wrote.
    pub fn append<T>(&mut self, write: impl FnOnce(&mut SpillFile) -> Result<T>) -> Result<T> {
        let end = self.end;
        let result = write(self);
        self.is_full = result.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Io(_)));
        if let (Err(_), Some(file)) = (&result, &self.file) {
            self.end = end;
            // The next write replaces whatever stays.
            _ = file.set_len(end);
        }
        result
    }

    fn create(&mut self) -> Result<()> {
        if self.file.is_none() {
            self.file = Some(os::scratch_file(&self.site.neighbour, self.site.disk.clone())?);
        }
        Ok(())
    }

    fn file(&self) -> &DataFile {
        self.file.as_ref().expect("a write has made the file")
    }

    pub fn write_value(&mut self, value: &[u8]) -> Result<LongValue> {
        self.create()?;
        let (offset, len) = (self.end, value.len() as u64);
        self.file().write(offset, value)?;
        self.end += len;
        Ok(LongValue { len, home: Home::File { offset, checksum: checksum(value) } })
    }

    pub fn read_value(&self, offset: u64, len: u64, sum: u32) -> Result<Vec<u8>> {
        let mut value = try_with_capacity(len as usize)?;
        value.resize(len as usize, 0);
        self.file().read(offset, &mut value)?;
        if checksum(&value) == sum { Ok(value) } else { Err(damaged()) }
    }

    /// Makes a run of the records that `feed` gives to its second argument. It may read other runs meanwhile.
    pub fn write_run(
        &mut self,
        feed: &mut dyn FnMut(&SpillFile, &mut Visit<'_>) -> Result<()>,
    ) -> Result<Run> {
        self.create()?;
        let seed = os::random_id() as u32;
        let run = Run { start: self.end, end: self.end, seed, longest_block: 0, size: 0 };
        let mut writer = RunWriter { file: self.file(), run, sum: seed, block: try_with_capacity(BLOCK)? };
        writer.block.resize(BLOCK_HEADER, 0);
        feed(self, &mut |record| writer.push(record))?;
        writer.write_block()?;
        let run = writer.run;
        self.end = run.end;
        Ok(run)
    }

    /// The last reader of a run [consumes](Self::consume) it.
    pub fn read_run(&self, run: Run, is_last_reader: bool) -> Result<RunReader<'_>> {
        let block = try_with_capacity(run.longest_block)?;
        let mut reader =
            RunReader { file: self, start: run.start, is_last_reader, rest: run, block, offset: 0 };
        reader.read_block().map(|()| reader)
    }

    /// Gives back the disk space of a run that will not be read again, where the system can do that.
    pub fn discard(&self, run: Run) {
        self.deallocate(run.start..run.end);
    }

    /// Notes that the last merge is done with these bytes. On a full disk they are given back at once, to make room for the
    /// table. Otherwise they go with the file, which is quicker.
    pub fn consume(&self, range: Range<u64>) {
        if self.is_full {
            self.deallocate(range);
        }
    }

    fn deallocate(&self, range: Range<u64>) {
        self.file().disk().deallocate(self.file().as_file(), range);
    }
}

struct RunWriter<'f> {
    file: &'f DataFile,
    run: Run,
    /// The checksum of the last block.
    sum: u32,
    /// Room for a header, and then the records that are not yet written.
    block: Vec<u8>,
}

impl RunWriter<'_> {
    fn push(&mut self, record: Record<'_>) -> Result<()> {
        if self.block.len() + record.size() > BLOCK {
            self.write_block()?;
        }
        record.append_to(&mut self.block);
        Ok(())
    }

    fn write_block(&mut self) -> Result<()> {
        let (header, records) = self.block.split_at_mut(BLOCK_HEADER);
        let len = records.len();
        if len == 0 {
            return Ok(());
        }
        self.sum = chained(self.sum, records);
        header.copy_from_slice([len as u32, self.sum].map(u32::to_le_bytes).as_flattened());
        self.file.write(self.run.end, &self.block)?;
        self.run.end += self.block.len() as u64;
        self.run.size += len as u64;
        self.run.longest_block = self.run.longest_block.max(len);
        self.block.truncate(BLOCK_HEADER);
        Ok(())
    }
}

pub struct RunReader<'f> {
    file: &'f SpillFile,
    /// Where the run begins.
    start: u64,
    is_last_reader: bool,
    /// The blocks that have not been read.
    rest: Run,
    /// The records of the block in hand, which has been verified. It is empty at the end of the run.
    block: Vec<u8>,
    offset: usize,
}

impl RunReader<'_> {
    /// Returns the record in hand, or `None` at the end of the run.
    #[inline]
    pub fn record(&self) -> Option<Record<'_>> {
        (!self.block.is_empty()).then(|| Record::at(&self.block[self.offset..]))
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        self.offset += Record::at(&self.block[self.offset..]).size();
        if self.offset == self.block.len() { self.read_block() } else { Ok(()) }
    }

    fn read_block(&mut self) -> Result<()> {
        self.offset = 0;
        if self.rest.start == self.rest.end {
            self.block.clear();
            return Ok(());
        }
        let mut header = [[0; 4]; 2];
        self.file.file().read(self.rest.start, header.as_flattened_mut())?;
        let [len, sum] = header.map(u32::from_le_bytes);
        if len == 0 || len as usize > self.rest.longest_block {
            return Err(damaged());
        }
        let start = self.rest.start + BLOCK_HEADER as u64;
        self.block.resize(len as usize, 0);
        self.file.file().read(start, &mut self.block)?;
        if chained(self.rest.seed, &self.block) != sum {
            return Err(damaged());
        }
        (self.rest.start, self.rest.seed) = (start + u64::from(len), sum);
        if self.is_last_reader {
            self.file.consume(self.start..self.rest.start);
        }
        Ok(())
    }
}

/// The checksum of a block that follows one with the checksum `before`.
fn chained(before: u32, records: &[u8]) -> u32 {
    checksum([before, checksum(records)].map(u32::to_le_bytes).as_flattened())
}

#[cold]
fn damaged() -> Error {
    let problem = "the load's temporary file did not read back as it was written";
    io::Error::new(io::ErrorKind::InvalidData, problem).into()
}
