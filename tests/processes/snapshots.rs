//! Readers of named snapshots, beside writers that delete those snapshots and are killed.

use fastrand::Rng;
use mdbx_store::{Env, Options};

use crate::child::Child;
use crate::history::{self, scratch};
use crate::read_only::{Protected, observer};

/// Verifies the last commit and each of its snapshots, and returns the oldest of those.
fn check_all(env: &Env) -> u64 {
    let newest = history::check(env).unwrap() / 2 * 2 - 1;
    let listed =
        Vec::from_iter(env.read().unwrap().snapshots().unwrap().iter().map(|snapshot| snapshot.commit_id()));
    assert_eq!(listed, [newest - 4, newest - 2, newest]);
    for id in listed {
        let txn = env.read_snapshot(&id.to_string()).unwrap();
        assert_eq!(history::verify(&txn).unwrap(), id);
        assert!(txn.check().unwrap().is_clean());
    }
    newest - 4
}

#[test]
fn readers_and_observers_keep_a_snapshot_that_dying_writers_delete() {
    let rounds = if std::env::var("MDBX_STORE_LONG").as_deref() == Ok("1") { 200 } else { 9 };
    let (dir, mut rng) = (scratch(), Rng::with_seed(0));
    let check = || check_all(&Options::new().read_only(true).open(dir.path()).unwrap());
    Child::after(dir.path(), &["open-logging", "roll 21"]).kill();
    for round in 0..rounds {
        let (oldest, open) = (check(), ["open-logging", "open-deferred", "open"][round % 3]);
        let hold = format!("hold-named {oldest}");
        // Either kind of reader is alone, so that no other pin protects it. It comes before a writer has recovered, or after.
        let mut writer =
            if rng.bool() { Child::after(dir.path(), &[open]) } else { Child::spawn(dir.path()) };
        let mut reader = if round % 2 == 0 {
            let _protected = Protected::new(dir.path());
            observer(dir.path(), &[&hold])
        } else {
            Child::after(dir.path(), &["open-read-only", &hold])
        };
        for _ in 0..2 {
            for order in [open, "roll 8", &format!("die-at {}", rng.u32(1..100))] {
                writer.run(order);
            }
            writer.send("roll 1000");
            assert_eq!(writer.receive(), None);
            std::mem::replace(&mut writer, Child::spawn(dir.path())).kill();
            assert_eq!(reader.run("verify"), oldest);
        }
        assert!(reader.attempt(&hold).unwrap_err().contains("there is no snapshot"));
        reader.kill();
    }
    check_all(&Env::open(dir.path()).unwrap());
}
