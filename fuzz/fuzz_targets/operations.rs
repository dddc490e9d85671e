//! Sequences of operations, run on the database and on the model of the ordinary tests side by side.

#![no_main]

#[path = "../../tests/model/machine/mod.rs"]
#[allow(unused, reason = "only the tests ask how far a run got")]
mod machine;

use libfuzzer_sys::fuzz_target;
use machine::program::{CursorEdit, Edit, Program, Step};
use mdbx_store_fuzz::Scratch;

/// What is left for one input. Random counts are nearly all large, and would each take a tenth of a second.
struct Allowance {
    /// Puts of a series, named snapshots, and steps of a cursor's loop.
    repeats: u16,
    holes: u16,
    /// Reopenings, copies and compactions.
    openings: u16,
}

/// Takes up to `wanted` from what is `left`.
fn take(left: &mut u16, wanted: u16) -> u16 {
    let taken = wanted.min(*left);
    *left -= taken;
    taken
}

impl Allowance {
    /// Gives `false` if the step is to be left out.
    fn admit(&mut self, step: &mut Step) -> bool {
        match step {
            Step::Edit(_, edits) => edits.iter_mut().for_each(|edit| self.shorten(edit)),
            Step::Split(edits) => edits.iter_mut().flatten().for_each(|edit| self.shorten(edit)),
            // Only one value in 64 asks for holes, since each is two pages to write.
            Step::Fragment { holes } => *holes = take(&mut self.holes, holes.saturating_sub(u16::MAX - 1024)),
            Step::Reopen | Step::Copy { .. } | Step::SwitchConnection | Step::Compact { .. } => {
                return take(&mut self.openings, 1) == 1;
            }
            Step::CreateNamed { count, .. } => *count = take(&mut self.repeats, (*count % 16).into()) as u8,
            Step::Fail(fault) => fault.after %= 64,
            _ => {}
        }
        true
    }

    fn shorten(&mut self, edit: &mut Edit) {
        match edit {
            Edit::Fill(series) => series.count = take(&mut self.repeats, series.count % 128),
            Edit::Walk(edits) => {
                for edit in edits {
                    if let CursorEdit::Drain { count, .. } | CursorEdit::Rewrite { count, .. } = edit {
                        *count = take(&mut self.repeats, (*count % 32).into()) as u8;
                    }
                }
            }
            _ => {}
        }
    }
}

fuzz_target!(|program: Program| {
    let (mut program, mut allowance) = (program, Allowance { repeats: 300, holes: 300, openings: 2 });
    // Sizes are measured in pages, so larger pages mostly make a run slower.
    program.page_shift = program.page_shift.saturating_sub(u8::MAX - 4);
    program.steps.retain_mut(|step| allowance.admit(step));
    machine::run(&program, &Scratch::create().path("db")).unwrap();
});
