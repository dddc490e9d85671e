//! `mdbx-load` under limits on its memory.

use crate::shell::{PRINT, Shell};

const RECORDS: usize = 60_000;

/// Writes a dump of 60 MB, which has to be sorted.
fn shell_with_dump() -> Shell {
    let (shell, value) = (Shell::new(), "v".repeat(1000));
    let pairs = String::from_iter((0..RECORDS).map(|n| format!(" {:06}\n {value}\n", n * 7919 % RECORDS)));
    shell.write("dump", format!("{PRINT}HEADER=END\n{pairs}DATA=END\n"));
    shell
}

#[test]
fn a_load_that_is_larger_than_the_memory_succeeds_whatever_budget_is_asked_for() {
    let shell = shell_with_dump();
    for flags in ["", "--write-budget 1GiB"] {
        shell.ok(&format!("ulimit -d 40000; mdbx-load --sort {flags} -f dump db"));
        assert_eq!(shell.env("db").read().unwrap().check().unwrap().entries(), RECORDS as u64);
    }
}

#[test]
fn a_small_budget_costs_one_more_write_of_the_entries() {
    let shell = shell_with_dump();
    // The shell's count of written bytes includes those of the children that have ended.
    let written = |flags: &str| -> u64 {
        let script =
            format!("rm -rf db; mdbx-load --sort {flags} -f dump db; sed -n 's/wchar: //p' /proc/$$/io; :");
        shell.ok(&script).trim().parse().unwrap()
    };
    let (by_default, cramped) = (written(""), written("--write-budget 8MiB"));
    let packed: u64 = shell.ok("mdbx-copy -c db packed; wc -c <packed/data.mdb").trim().parse().unwrap();
    assert!(by_default < packed + packed / 10, "{by_default} bytes against {packed}");
    assert!(
        (packed + packed / 2..2 * packed + packed / 10).contains(&cramped),
        "{cramped} bytes against {packed}"
    );
}

#[test]
fn a_value_that_is_larger_than_the_memory_is_an_error() {
    let shell = Shell::new();
    shell.write("dump", format!("{PRINT}HEADER=END\n k\n {}\nDATA=END\n", "v".repeat(50 << 20)));
    shell.fails("ulimit -d 40000; mdbx-load -f dump db", "no memory");
}
