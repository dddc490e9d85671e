//! Files as users leave them: empty, preallocated, out of reach, or on a filesystem that can do little.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::{env, thread};

use mdbx_store::codec::Bytes;
use mdbx_store::{CopyOptions, Env, ErrorKind, Options, TableDef};

use crate::child::{Child, alone, alone_under};
use crate::history::{self, scratch};
use crate::namespaces::{is_allowed, with_mounts};
use crate::skipping::skip;
use crate::system::{self, NOBODY};
use crate::unprotected::make;

const BLOBS: TableDef<u64, Bytes> = TableDef::new("blobs");

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn an_empty_file_becomes_one_database_for_all_who_may_create() {
    let dir = scratch();
    let path = dir.path().join("reserved");
    let file = File::create(&path).unwrap();
    for options in [Options::new().read_only(true), Options::new().create(false)] {
        assert!(matches!(options.open(&path).unwrap_err().kind(), ErrorKind::NotADatabase));
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 1);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope
                .spawn(|| history::advance(&Options::new().page_size(8192).open(&path).unwrap(), 1).unwrap());
        }
    });
    let env = Env::open(&path).unwrap();
    assert_eq!((history::check(&env).unwrap(), env.info().unwrap().page_size()), (4, 8192));
    assert!(file.metadata().unwrap().len() > 0, "it is still the caller's file");
}

#[test]
fn preallocated_space_stays_and_other_space_is_given_back() {
    const RESERVED: u64 = 3 << 20;
    for (is_open, keeps_length, keeps_lock_file) in
        [(true, false, true), (true, true, true), (false, false, true), (false, false, false)]
    {
        let dir = scratch();
        let (mut env, data) = (Some(Env::open(dir.path()).unwrap()), dir.path().join("data.mdb"));
        env.take_if(|_| !is_open);
        system::preallocate(&data, RESERVED, keeps_length);
        if !keeps_lock_file {
            fs::remove_file(dir.path().join("lock.mdb")).unwrap();
        }
        let on_disk = || fs::metadata(&data).unwrap().blocks() * 512;
        for _ in 0..2 {
            let env = env.take().unwrap_or_else(|| Env::open(dir.path()).unwrap());
            history::advance(&env, 4).unwrap();
            assert!(on_disk() >= RESERVED);
            drop(env);
            assert!(on_disk() >= RESERVED);
        }
        let env = Env::open(dir.path()).unwrap();
        env.batch(|txn| txn.table_mut(BLOBS)?.put(0, &vec![1; 2 * RESERVED as usize])).unwrap();
        env.batch(|txn| txn.remove_table("blobs")).unwrap();
        (0..8).for_each(|key| env.batch(|txn| txn.table_mut(BLOBS)?.put(key, b"v")).unwrap());
        drop(env);
        assert!(keeps_length || fs::metadata(&data).unwrap().len() == RESERVED);
    }
}

#[test]
fn a_little_space_that_is_preallocated_between_two_opens_stays() {
    let dir = scratch();
    make(dir.path(), 1);
    let data = dir.path().join("data.mdb");
    let len = data.metadata().unwrap().len() + (96 << 10);
    system::preallocate(&data, len, false);
    make(dir.path(), 1);
    assert_eq!(data.metadata().unwrap().len(), len);
}

#[test]
fn the_reader_table_never_shrinks() {
    let dir = scratch();
    let slots = |asked| Options::new().reader_slots(asked).open(&dir).unwrap().info().unwrap().reader_slots();
    assert_eq!([10, 500, 10].map(slots), [10, 500, 500]);
}

#[test]
fn a_lock_file_that_was_copied_sparse_gets_its_blocks_back() {
    let dir = scratch();
    drop(Env::open(dir.path()).unwrap());
    let lock = File::options().write(true).open(dir.path().join("lock.mdb")).unwrap();
    let len = lock.metadata().unwrap().len();
    lock.set_len(4096).and_then(|()| lock.set_len(len)).unwrap();
    drop(Env::open(dir.path()).unwrap());
    assert!(lock.metadata().unwrap().blocks() * 512 >= len);
}

#[test]
fn a_lock_file_is_for_those_who_may_use_the_data_file() {
    let dir = scratch();
    let [data, lock] = ["data.mdb", "lock.mdb"].map(|name| dir.path().join(name));
    make(dir.path(), 1);
    if system::is_root() {
        chown(&data, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    for (mode, expected) in [(0o666, 0o666), (0o640, 0o640), (0o444, 0o644)] {
        fs::remove_file(&lock).unwrap();
        set_mode(&data, mode);
        drop(Options::new().read_only(true).file_mode(0).open(&dir).unwrap());
        let [data, lock] = [&data, &lock].map(|path| path.metadata().unwrap());
        assert_eq!((lock.mode() & 0o777, lock.uid(), lock.gid()), (expected, data.uid(), data.gid()));
    }
}

#[test]
fn another_user_who_reads_does_not_lock_the_owner_out() {
    let dir = scratch();
    make(dir.path(), 1);
    fs::remove_file(dir.path().join("lock.mdb")).unwrap();
    set_mode(dir.path(), 0o777);
    set_mode(&dir.path().join("data.mdb"), 0o644);
    assert_eq!(Child::after(dir.path(), &["drop-privileges", "open-read-only"]).run("check"), 1);
    // Only root can become another user.
    assert_eq!(dir.path().join("lock.mdb").exists(), !system::is_root());
}

#[test]
fn databases_are_made_copied_and_compacted_below_a_directory_that_may_not_be_searched() {
    alone(|| {
        let dir = scratch();
        let (barred, below) = (dir.path().join("barred"), dir.path().join("barred/below"));
        fs::create_dir_all(&below).unwrap();
        set_mode(&below, 0o777);
        env::set_current_dir(&below).unwrap();
        set_mode(&barred, 0o000);
        let (_, child) = system::fork((), |()| {
            system::drop_privileges();
            assert!(fs::canonicalize("../below").is_err());
            for (name, single_file) in [("db", false), ("file", true)] {
                let env = Options::new().single_file(single_file).open(name).unwrap();
                history::advance(&env, 2).unwrap();
                env.read().unwrap().copy_to(format!("copy-of-{name}"), CopyOptions::new()).unwrap();
                drop(env);
                Options::new().compact(name, |_| {}).unwrap();
                assert_eq!(history::check(&Env::open(format!("copy-of-{name}")).unwrap()).unwrap(), 2);
            }
        });
        child.join();
        set_mode(&barred, 0o755);
    });
}

#[test]
fn databases_are_made_without_hard_links_or_a_rename_that_refuses() {
    alone(|| {
        let dir = scratch();
        if !system::act_like_exfat() {
            return skip("this machine has no seccomp");
        }
        let [db, copy] = ["db", "copy"].map(|name| dir.path().join(name));
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| make(&db, 1)))));
        let (env, mut is_taken) = (Env::open(&db).unwrap(), false);
        assert_eq!((history::check(&env).unwrap(), db.read_dir().unwrap().count()), (4, 2));
        // Enough for a report of progress.
        env.batch(|txn| txn.table_mut(BLOBS)?.put(0, &vec![0; 2 << 20])).unwrap();
        let take_name = |_| is_taken = is_taken || fs::write(&copy, "other").is_ok();
        let options = CopyOptions::new().single_file(true).progress(take_name);
        assert_eq!(env.read().unwrap().copy_to(&copy, options).unwrap_err().os_code(), Some(libc::EEXIST));
        assert_eq!(fs::read(&copy).unwrap(), b"other");
    });
}

#[test]
fn databases_are_made_where_a_sandbox_denies_links() {
    alone(|| {
        let dir = scratch();
        if !system::deny_links() {
            return skip("this machine has no seccomp");
        }
        let [db, copy] = ["db", "copy"].map(|name| dir.path().join(name));
        make(&db, 30);
        Env::open(&db).unwrap().read().unwrap().copy_to(&copy, CopyOptions::new().file_mode(0o640)).unwrap();
        assert_eq!(fs::metadata(copy.join("data.mdb")).unwrap().mode() & 0o777, 0o640);
        assert_eq!(
            (copy.read_dir().unwrap().count(), history::check(&Env::open(&copy).unwrap()).unwrap()),
            (1, 30)
        );
    });
}

#[test]
fn no_file_takes_the_place_of_a_closed_standard_descriptor() {
    alone(|| {
        let (dir, mut open) = (scratch(), Vec::new());
        let taken = system::without_standard_descriptors(|| {
            let writer = Options::new().wal_policy(history::eager_wal()).open(dir.path()).unwrap();
            history::advance(&writer, 3).unwrap();
            mdbx_store::raw::checkpoint(&writer).unwrap();
            open.extend([writer, Options::new().read_only(true).open(dir.path()).unwrap()]);
        });
        assert_eq!(taken, [0; 0]);
    });
}

#[test]
fn an_empty_path_is_not_taken_for_the_current_directory() {
    let dir = scratch();
    let txn = Env::open(dir.path()).unwrap().read().unwrap();
    for result in [Env::open("").map(drop), txn.copy_to("", CopyOptions::new())] {
        assert!(result.unwrap_err().to_string().contains("path is empty"));
    }
}

#[test]
fn compacting_keeps_an_access_control_list_and_takes_none_from_the_directory() {
    // The owner, one other user, the group, the upper bound and the rest, as Linux stores them.
    let entries = [(1u16, 6u16, !0u32), (2, 6, NOBODY), (4, 0, !0), (16, 6, !0), (32, 0, !0)];
    let entry = |(tag, rights, id): (u16, u16, u32)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    };
    let list = [2u32.to_le_bytes().to_vec(), entries.map(entry).concat()].concat();
    let (access, default) = (c"system.posix_acl_access", c"system.posix_acl_default");
    for is_on_file in [true, false] {
        let dir = tempfile::tempdir().unwrap();
        let data = dir.path().join("data.mdb");
        make(dir.path(), 1);
        let (path, name) = if is_on_file { (&*data, access) } else { (dir.path(), default) };
        if !system::set_attribute(path, name, &list) {
            return skip("this filesystem has no access control lists");
        }
        let rights = || (system::attribute(&data, access), data.metadata().unwrap().mode());
        let before = rights();
        assert_eq!(before.0.is_some(), is_on_file);
        Options::new().compact(dir.path(), |_| {}).unwrap();
        assert_eq!(rights(), before);
    }
}

#[test]
fn a_reader_of_an_overlays_lower_file_is_told_when_a_writer_has_copied_it_up() {
    let dir = scratch();
    let script = r#"cd "$0"; mkdir -p lower upper work merged; mount -t tmpfs none upper; mkdir upper/files upper/work
        mount -t overlay none -o lowerdir=lower,upperdir=upper/files,workdir=upper/work merged; cd merged; exec "$@""#;
    let wrapper = with_mounts(script, dir.path().to_str().unwrap());
    ["early", "late"].iter().for_each(|name| make(&dir.path().join("lower").join(name), 2));
    if !is_allowed(&wrapper) {
        return;
    }
    alone_under(&wrapper, || {
        for (name, has_read) in [("early", true), ("late", false)] {
            let reader = Options::new().read_only(true).open(name).unwrap();
            assert!(!has_read || history::check(&reader).unwrap() == 2);
            let writer = Env::open(name).unwrap();
            writer.batch(|txn| txn.table_mut(BLOBS)?.put(0, &[1; 200_000])).unwrap();
            let len =
                |env: &Env| Ok::<_, mdbx_store::Error>(env.read()?.table(BLOBS)?.get(0)?.map(<[u8]>::len));
            match len(&reader) {
                // Some kernels give a new map of the copy.
                Ok(len) => assert_eq!(len, Some(200_000)),
                Err(error) => assert!(error.to_string().contains("overlay"), "{error}"),
            }
            assert_eq!(len(&Options::new().read_only(true).open(name).unwrap()).unwrap(), Some(200_000));
        }
    });
}
