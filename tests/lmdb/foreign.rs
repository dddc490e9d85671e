//! Files that cannot be read are named for what they are.

use std::fs;

use mdbx_store::{ErrorKind, LmdbFile};

use crate::fixture::{self, PAGE, directory_of};

fn refusal(file: &[u8]) -> String {
    let error = LmdbFile::open(directory_of(file)).unwrap_err();
    assert!(error.path().is_some());
    error.kind().to_string()
}

/// Changes the same bytes in both meta pages of a version 1 file.
fn with_metas(change: impl Fn(&mut [u8])) -> Vec<u8> {
    let mut file = fixture::bytes("v1-64.mdb");
    file.chunks_mut(PAGE).take(2).for_each(change);
    file
}

#[test]
fn an_encrypted_file_points_to_the_way_out() {
    let message = refusal(&fixture::bytes("encrypted.mdb"));
    assert!(
        message.contains("data version 3, 64-bit, little-endian, 512-byte pages) is encrypted"),
        "{message}"
    );
    assert!(message.contains("mdb_dump -a -m"));
}

#[test]
fn a_big_endian_file_is_described() {
    let message =
        refusal(&with_metas(|page| [16, 20, 40].into_iter().for_each(|at| page[at..at + 4].reverse())));
    assert!(message.contains("data version 1, 64-bit, big-endian, 4096-byte pages"), "{message}");
}

#[test]
fn an_unknown_data_version_is_named() {
    let message = refusal(&with_metas(|page| page[20..24].copy_from_slice(&999u32.to_le_bytes())));
    assert!(message.contains("LMDB data version 999"), "{message}");
}

#[test]
fn libmdbx_is_recognised_by_its_magic_and_by_its_file_name() {
    let mut file = vec![0; 3 * PAGE];
    file[20..28].copy_from_slice(&(0x59_659d_bdef_4c11_u64 << 8 | 3).to_le_bytes());
    assert!(refusal(&file).contains("libmdbx"));

    let dir = directory_of(&file);
    fs::rename(dir.path().join("data.mdb"), dir.path().join("mdbx.dat")).unwrap();
    assert!(LmdbFile::open(&dir).unwrap_err().to_string().contains("libmdbx"));
}

#[test]
fn anything_else_is_no_database() {
    let ours = mdbx_store::parsers::import_lmdb(&fixture::bytes("v1-64.mdb")).unwrap();
    for file in [&[][..], b"text", &[0; 3 * PAGE], &ours] {
        assert!(matches!(LmdbFile::open(directory_of(file)).unwrap_err().kind(), ErrorKind::NotADatabase));
    }
    #[cfg(unix)]
    assert!(matches!(LmdbFile::open("/dev/null").unwrap_err().kind(), ErrorKind::NotADatabase));
}
