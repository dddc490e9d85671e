//! The exit status of `mdbx-admin salvage`.

use crate::shell::Shell;

#[test]
fn a_loss_has_a_status_of_its_own() {
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), "t", 3000, 100);
    shell.ok("mdbx-admin salvage db whole");
    assert_eq!(shell.content("whole"), shell.content("db"));
    shell.fails("mdbx-admin salvage db whole", "File exists");

    let mut file = shell.read("db/data.mdb");
    file[10 * 4096..20 * 4096].fill(0);
    shell.write("db/data.mdb", file);
    let outcome = shell.run("mdbx-admin salvage db part");
    assert!(outcome.status == 2 && outcome.err.contains("it is gone"), "{outcome:?}");
    shell.ok("mdbx-chk -q part");
}
