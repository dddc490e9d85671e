//! Sequences of operations, run on the database and on the model of the ordinary tests side by side.

#![no_main]

#[path = "../../tests/model/machine/mod.rs"]
mod machine;

use libfuzzer_sys::fuzz_target;
use machine::program::Program;
use mdbx_store_fuzz::Scratch;

fuzz_target!(|program: Program| {
    machine::run(&program, &Scratch::create().path("db")).unwrap();
});
