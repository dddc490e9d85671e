//! A disk that asks before each call, so that a test can count, delay or fail it.

use std::fs::File;
use std::io::{self, IoSlice};
use std::sync::Arc;

use mdbx_store::{Disk, Options, SystemDisk};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Write,
    Sync,
}

struct Watched<F>(F);

impl<F> std::fmt::Debug for Watched<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Watched")
    }
}

impl<F: Fn(Call, &File) -> io::Result<()> + Send + Sync> Disk for Watched<F> {
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0(Call::Write, file)?;
        SystemDisk.write(file, offset, parts)
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        self.0(Call::Sync, file)?;
        SystemDisk.sync(file)
    }
}

pub fn watched(before: impl Fn(Call, &File) -> io::Result<()> + Send + Sync + 'static) -> Options {
    Options::new().disk(Arc::new(Watched(before)))
}
