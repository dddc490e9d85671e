//! Steps on the allocator alone, beside the model of the ordinary tests.

#![no_main]

#[allow(dead_code)]
#[path = "../../tests/allocator/machine.rs"]
mod machine;

use std::fs::File;

use libfuzzer_sys::fuzz_target;
use machine::Step;
use mdbx_store_fuzz::Scratch;

fuzz_target!(|steps: Vec<Step>| {
    let scratch = Scratch::create();
    machine::run(&steps, File::create_new(scratch.path("pages")).unwrap()).unwrap();
});
