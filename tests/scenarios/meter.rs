//! A disk that counts what it is asked to do.

use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use mdbx_store::raw::WalPolicy;
use mdbx_store::{Disk, Env, Options, SystemDisk};

#[derive(Clone, Copy, Debug, Default)]
pub struct Calls {
    pub writes: u64,
    pub bytes: u64,
    pub resizes: u64,
    pub syncs: u64,
}

#[derive(Debug, Default)]
pub struct Meter(Mutex<Calls>);

impl Meter {
    /// With no WAL, so that each synced commit takes the same way.
    pub fn open(options: Options, path: &Path) -> (Env, Arc<Meter>) {
        Meter::open_logging(options.commit_log(false), path)
    }

    /// Checkpoints are left to the commits, so that a run repeats exactly.
    pub fn open_logging(options: Options, path: &Path) -> (Env, Arc<Meter>) {
        Meter::open_with(WalPolicy::default(), options, path)
    }

    pub fn open_with(policy: WalPolicy, options: Options, path: &Path) -> (Env, Arc<Meter>) {
        let options = options.wal_policy(WalPolicy { in_background: false, ..policy });
        let meter = Arc::new(Meter::default());
        (options.sync_interval(None).disk(meter.clone()).open(path).unwrap(), meter)
    }

    pub fn measure(&self, work: impl FnOnce()) -> Calls {
        *self.0.lock().unwrap() = Calls::default();
        work();
        *self.0.lock().unwrap()
    }
}

impl Disk for Meter {
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let (written, mut calls) = (SystemDisk.write(file, offset, parts)?, self.0.lock().unwrap());
        calls.writes += 1;
        calls.bytes += written as u64;
        Ok(written)
    }

    fn allocate(&self, file: &File, range: Range<u64>) -> io::Result<bool> {
        SystemDisk.allocate(file, range)
    }

    fn deallocate(&self, file: &File, range: Range<u64>) {
        SystemDisk.deallocate(file, range);
    }

    fn set_len(&self, file: &File, len: u64) -> io::Result<()> {
        self.0.lock().unwrap().resizes += 1;
        SystemDisk.set_len(file, len)
    }

    /// Only counted, since no test here loses power.
    fn sync(&self, _: &File) -> io::Result<()> {
        self.0.lock().unwrap().syncs += 1;
        Ok(())
    }
}
