//! A damaged LMDB file gives an error that names a page, and a rescue gives the rest.

use std::collections::HashSet;
use std::fs;

use mdbx_store::dump::DumpOptions;
use mdbx_store::parsers::{dump_lmdb, import_lmdb, rewrite_dump};
use mdbx_store::{CopyOptions, ErrorKind, LmdbFile};
use tempfile::TempDir;

use crate::fixture::{self, PAGE, VARIANTS, content, directory_of, expected_content};

/// The start of the first page that has these flags and is in use.
fn live_page(file: &[u8], flags: u8) -> usize {
    let is_live = |at: usize| {
        let mut blanked = file.to_vec();
        blanked[at..at + PAGE].fill(0);
        dump_lmdb(&blanked, false).is_err()
    };
    (2 * PAGE..file.len()).step_by(PAGE).find(|&at| file[at + 10] == flags && is_live(at)).unwrap()
}

#[test]
fn a_cut_file_is_reported_or_read_whole() {
    for (name, _, _, page_size) in VARIANTS {
        let file = fixture::bytes(name);
        let mut refused = 0;
        for len in (page_size / 4..file.len()).step_by(file.len() / 41) {
            match dump_lmdb(&file[..len], false) {
                Ok(text) => assert_eq!(content(&text), expected_content(), "{name} cut to {len}"),
                Err(error) => refused += usize::from(matches!(error.kind(), ErrorKind::Damaged { .. })),
            }
        }
        assert!(refused >= 38, "{name}: {refused}");
    }
}

#[test]
fn changed_bytes_never_panic_and_a_rescue_always_loads() {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % below
    };
    let mut detected = 0;
    for (name, _, _, page_size) in VARIANTS {
        let sound = fixture::bytes(name);
        for _ in 0..250 {
            let mut file = sound.clone();
            for _ in 0..1 + random(4) {
                // Headers and slots are where a wrong byte misleads most.
                let within = if random(2) == 0 { 160 } else { page_size };
                file[random(sound.len() / page_size) * page_size + random(within)] =
                    [0, 0xff, random(256) as u8][random(3)];
            }
            detected += usize::from(import_lmdb(&file).is_err());
            if let Some(text) = dump_lmdb(&file, true).ok().filter(|text| !text.is_empty()) {
                assert_eq!(rewrite_dump(&text, false).map(|text| text.is_empty()).ok(), Some(false));
            }
        }
    }
    assert!(detected > 400, "{detected}");
}

#[test]
fn a_cycle_is_an_error_that_names_the_page_and_imports_nothing() {
    let mut file = fixture::bytes("v1-64.mdb");
    let branch = live_page(&file, 0x01);
    let node = branch + usize::from(u16::from_le_bytes([file[branch + 16], file[branch + 17]]));
    file[node..node + 4].copy_from_slice(&((branch / PAGE) as u32).to_le_bytes());

    let (source, out) = (directory_of(&file), TempDir::new().unwrap());
    let error =
        LmdbFile::open(&source).unwrap().import_to(out.path().join("new"), CopyOptions::new()).unwrap_err();
    assert_eq!(error.kind().to_string(), format!("page {} is damaged: it is used twice", branch / PAGE));
    assert_eq!((error.path(), error.table().is_some()), (Some(source.path()), true));
    assert_eq!(fs::read_dir(&out).unwrap().count(), 0);
}

#[test]
fn a_leaf_that_lost_an_entry_is_noticed() {
    let mut file = fixture::bytes("v1-64.mdb");
    let leaf = live_page(&file, 0x22);
    let lower = u16::from_le_bytes([file[leaf + 12], file[leaf + 13]]) - 2;
    file[leaf + 12..leaf + 14].copy_from_slice(&lower.to_le_bytes());
    let error = import_lmdb(&file).unwrap_err().to_string();
    assert!(error.contains("should have 600 entries, but has 599"), "{error}");
}

#[test]
fn a_rescue_gives_all_but_the_damaged_page_and_lists_that() {
    let mut file = fixture::bytes("v1-64.mdb");
    let leaf = live_page(&file, 0x22);
    let items = u64::from(u16::from_le_bytes([file[leaf + 12], file[leaf + 13]]) - 16) / 2;
    file[leaf..leaf + PAGE].fill(0);

    let (source, mut text) = (directory_of(&file), Vec::new());
    let report = LmdbFile::open(&source)
        .unwrap()
        .dump(&mut text, DumpOptions::new().all_tables().rescue(true))
        .unwrap();
    let [lost] = report.lost() else { panic!("{report:?}") };
    assert!(matches!(lost.kind(), ErrorKind::Damaged { page, .. } if *page as usize == leaf / PAGE));
    assert_eq!((lost.table(), report.entries()), (Some(&b"dups-fixed"[..]), 1253 - items));
    let expected = expected_content();
    let sound: HashSet<_> = expected.lines().collect();
    assert!(content(&text).lines().all(|line| sound.contains(line)));
}

#[test]
fn a_damaged_meta_page_is_an_error_but_a_rescue_uses_the_other() {
    let mut file = fixture::bytes("v1-64.mdb");
    file[..PAGE].fill(0);
    assert!(matches!(import_lmdb(&file).unwrap_err().kind(), ErrorKind::Damaged { page: 0, .. }));
    assert_eq!(content(&dump_lmdb(&file, true).unwrap()), expected_content());
}
