//! The tools of the first release beside this code. `.ci/first-release.sh` builds them.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use mdbx_store::Env;

use crate::child::Child;
use crate::history::{self, scratch};

/// Gives what the tool complained of, if it failed.
fn run(tool: &str, arguments: &[&str], database: &Path) -> Result<String, String> {
    let tools = env::var_os("MDBX_STORE_FIRST_RELEASE").expect("run .ci/first-release.sh");
    let mut command = Command::new(Path::new(&tools).join(tool));
    let output = command.args(arguments).arg(database).stdin(Stdio::null()).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(text) }
}

#[test]
#[ignore = "needs a build of the first release"]
fn it_takes_a_file_that_was_closed_and_refuses_a_live_log() {
    let (dir, input) = (scratch(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&input, "key\nvalue\n").unwrap();
    let load = ["-T", "-f", input.path().to_str().unwrap()];
    let (path, data) = (dir.path(), dir.path().join("data.mdb"));
    let writer = Child::after(path, &["open", "advance 3"]);
    let refusal = run("mdbx-chk", &[], path).unwrap_err();
    assert!(refusal.contains("in use by another library or release"), "{refusal}");
    writer.kill();

    Child::after(path, &["open-logging", "advance 17"]).kill();
    let before = fs::read(&data).unwrap();
    for refusal in [run("mdbx-chk", &[], path), run("mdbx-load", &load, path)] {
        assert!(refusal.clone().unwrap_err().contains("required feature bit 1"), "{refusal:?}");
    }
    assert!(fs::read(&data).unwrap() == before);

    // After recovery, and then after closing with a WAL.
    for orders in [&["open", "close"][..], &["open-logging", "advance 10", "close"]] {
        drop(Child::after(path, orders));
        let report = run("mdbx-chk", &[], path).unwrap();
        assert!(report.starts_with("clean:"), "{report}");
    }
    assert_eq!(history::check(&Env::open(path).unwrap()).unwrap(), 30);
    run("mdbx-load", &load, path).unwrap();
    assert!(Env::open(path).unwrap().read().unwrap().check().unwrap().is_clean());
}
