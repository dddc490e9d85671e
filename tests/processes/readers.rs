//! The slots of dead readers are reclaimed without anyone asking.

use mdbx_store::{ErrorKind, Options};

use crate::child::Child;
use crate::history::{self, CYCLE, HEAVY, scratch};
use crate::platform::length;

#[test]
fn killed_readers_never_fill_the_table() {
    let dir = scratch();
    let env = Options::new().reader_slots(4).open(dir.path()).unwrap();
    history::advance(&env, 3).unwrap();
    let held = env.read().unwrap();
    for _ in 0..130 {
        Child::after(dir.path(), &["open-read-only", "hold"]).kill();
    }
    assert_eq!(env.info().unwrap().reader_slots(), 4);
    assert_eq!(env.readers().unwrap().iter().filter(|reader| reader.is_alive()).count(), 1);
    assert_eq!(history::verify(&held).unwrap(), 3);
}

#[test]
fn a_table_full_of_live_readers_is_an_error_until_one_dies() {
    let dir = scratch();
    let env = Options::new().reader_slots(2).open(dir.path()).unwrap();
    let [first, _second] = [(); 2].map(|()| Child::after(dir.path(), &["open", "hold"]));
    assert!(matches!(env.read().unwrap_err().kind(), ErrorKind::ReadersFull { slots: 2, .. }));
    assert_eq!(env.clear_stale_readers().unwrap(), 0);
    first.kill();
    assert_eq!(env.read().unwrap().id(), 0);
}

#[test]
fn a_writer_frees_the_pages_that_a_dead_reader_held() {
    let dir = scratch();
    let env = Options::new().wal_policy(history::short_wal()).open(dir.path()).unwrap();
    history::advance(&env, HEAVY.start).unwrap();
    let reader = Child::after(dir.path(), &["open-read-only", "hold"]);
    let (pid, heavy) = (reader.pid(), length(&env));
    let listed = || -> Vec<_> {
        env.readers().unwrap().iter().map(|info| (info.pid(), info.commit_id(), info.is_alive())).collect()
    };
    history::advance(&env, 20).unwrap();
    assert_eq!(listed(), [(pid, HEAVY.start, true)]);
    assert!(length(&env) >= heavy);

    reader.kill();
    assert_eq!(listed(), [(pid, HEAVY.start, false)]);
    history::advance(&env, CYCLE - 21).unwrap();
    assert_eq!(listed(), []);
    assert!(length(&env) < heavy / 2, "{:?}", env.info());
}
