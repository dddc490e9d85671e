//! What the tools show of those who use a database.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::shell::Shell;

#[test]
fn a_tool_that_waits_says_for_whom_and_stat_shows_them_all() {
    let shell = Shell::with_db();
    let (env, pid) = (shell.env("db"), std::process::id());
    Shell::fill(&env, "more", 1, 1);
    let (reader, txn) = (env.read().unwrap(), env.write().unwrap());
    shell.write("in", "k\nv\n");
    let scripts = [
        "mdbx-drop -s plain db",
        "mdbx-admin quota db 1GB",
        "mdbx-admin compact db",
        "mdbx-load -T -f in db",
    ];
    let mut tools = scripts
        .map(|script| shell.command(script).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
    for tool in &mut tools {
        let line = BufReader::new(tool.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        assert!(
            line.contains(&format!(
                "db: waiting for process {pid}, which has held a lock on the database for"
            )),
            "{line}"
        );
    }

    let stat: Value = serde_json::from_str(&shell.ok("mdbx-stat --json db")).unwrap();
    assert_eq!((&stat["writer"]["pid"], &stat["writer"]["alive"]), (&json!(pid), &json!(true)));
    assert_eq!(stat["openers"].as_array().unwrap().len(), 5);
    assert_eq!(stat["openers"][0], json!({ "pid": pid, "read_only": false }));
    assert_eq!((&stat["durable_id"], &stat["counters"]["commits"]), (&json!(reader.id()), &json!(1)));
    assert!(stat["last_commit_time"].is_u64() && stat["writer"]["age_seconds"].is_u64());
    assert!(
        stat["readers"][0]["age_seconds"].is_u64()
            && stat["counters"]["lock_wait_seconds"].as_f64() > Some(0.0)
    );
    let human = shell.ok("mdbx-stat -H db");
    for words in
        [format!("Writer:     process {pid}, for "), format!("Open in:    {pid}, "), "Durable:    2".into()]
    {
        assert!(human.contains(&words), "{human}");
    }

    drop((reader, txn));
    assert!(tools.iter_mut().all(|tool| tool.wait().unwrap().success()));
    drop(env);
    let stat: Value = serde_json::from_str(&shell.ok("mdbx-stat --json db")).unwrap();
    assert_eq!((&stat["writer"], &stat["openers"]), (&Value::Null, &json!([])));
}

#[test]
fn a_killed_writer_is_shown_as_gone_and_is_no_opener() {
    let shell = Shell::with_db();
    let env = shell.env("db");
    // It holds the lock while it waits for the rest of its input.
    let mut load = shell.command("exec mdbx-load -T db").stdin(Stdio::piped()).spawn().unwrap();
    std::io::Write::write_all(load.stdin.as_mut().unwrap(), &b"key\nvalue\n".repeat(20_000)).unwrap();
    while env.writer().unwrap().is_none_or(|writer| writer.pid() != load.id()) {
        std::thread::yield_now();
    }
    assert!(env.openers().unwrap().iter().any(|opener| opener.pid() == load.id()));
    load.kill().and_then(|()| load.wait()).unwrap();
    assert_eq!(
        env.writer().unwrap().map(|writer| (writer.pid(), writer.is_alive())),
        Some((load.id(), false))
    );
    assert_eq!(env.openers().unwrap().len(), 1);
    assert!(shell.ok("mdbx-stat -H db").contains("(its process is gone)"));
}
