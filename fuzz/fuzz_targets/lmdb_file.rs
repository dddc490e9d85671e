//! The reader of LMDB's data files. Any bytes give an error, or a dump that parses and an import that is sound.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use mdbx_store::{LmdbFile, Options, parsers};
use mdbx_store_fuzz::{Patch, Scratch, apply};

const FIXTURES: [&str; 9] =
    ["v1-32", "v1-64", "v2-32", "v2-64", "v3-32", "v3-64", "v3-64-checksums", "long-key", "oddities"];

/// Gives the file's bytes and its page size.
fn fixture(name: &str) -> (Vec<u8>, usize) {
    let path = format!("{}/../tests/lmdb/fixtures/{name}.mdb", env!("CARGO_MANIFEST_DIR"));
    (std::fs::read(&path).unwrap(), LmdbFile::open(&path).unwrap().page_size())
}

fuzz_target!(|input: (u8, u8, Vec<Patch>)| {
    static STARTS: LazyLock<[(Vec<u8>, usize); 9]> = LazyLock::new(|| FIXTURES.map(fixture));
    let (start, job, patches) = input;
    let (file, page_size) = &STARTS[usize::from(start) % STARTS.len()];
    let bytes = apply(file, *page_size, &patches);
    match job % 3 {
        0 => {
            let Ok(imported) = parsers::import_lmdb(&bytes) else { return };
            let scratch = Scratch::create();
            let env = Options::new().read_only(true).reader_slots(1).open(scratch.file("db", &imported));
            let report = env.unwrap().read().unwrap().check().unwrap();
            assert!(report.is_clean(), "{report:?}");
        }
        job => {
            let Ok(dump) = parsers::dump_lmdb(&bytes, job == 1) else { return };
            if !dump.is_empty() {
                parsers::rewrite_dump(&dump, false).unwrap();
            }
        }
    }
});
