//! The parser of dumps, and the loader behind it. Any text gives an error and changes nothing, or loads soundly.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mdbx_store::dump::LoadOptions;
use mdbx_store::{Options, parsers};
use mdbx_store_fuzz::Scratch;

fuzz_target!(|input: &[u8]| {
    let Some((flags, text)) = input.split_first() else { return };
    let [plain_text, append, sort, overwrite] = [1, 2, 4, 8].map(|bit| flags & bit != 0);
    let Ok(clean) = parsers::rewrite_dump(text, plain_text) else { return };
    if !clean.is_empty() {
        assert_eq!(parsers::rewrite_dump(&clean, false).unwrap(), clean);
    }

    let scratch = Scratch::create();
    let env = Options::new().single_file(true).reader_slots(1).open(scratch.path("db")).unwrap();
    let options = LoadOptions::new().plain_text(plain_text).append(append).sort(sort).overwrite(overwrite);
    // The second round merges into tables that have entries.
    for _ in 0..2 {
        let (before, mut txn) = (env.info().unwrap().commit_id(), env.write().unwrap());
        let loaded = txn.load(text, options.clone());
        txn.commit().unwrap();
        let txn = env.read().unwrap();
        assert!(loaded.is_ok() || txn.id() == before, "{loaded:?}");
        let report = txn.check().unwrap();
        assert!(report.is_clean(), "{report:?}");
    }
});
