//! A progress bar on standard error, which appears only on a terminal and only for work that takes a while.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const QUIET_PERIOD: Duration = Duration::from_millis(500);

/// Dropping it clears the bar.
pub struct Progress {
    bar: ProgressBar,
    start: Instant,
}

impl Progress {
    pub fn new() -> Progress {
        Progress { bar: ProgressBar::hidden(), start: Instant::now() }
    }

    /// Shows `done` out of `total`, in any unit. A `total` of 0 is unknown, and `done` is then in bytes.
    pub fn show(&self, done: u64, total: u64) {
        self.bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        if self.bar.is_hidden() && self.start.elapsed() > QUIET_PERIOD {
            let template = match total {
                0 => "{spinner} {bytes} ({bytes_per_sec})",
                _ => "{wide_bar} {percent:>3}% ({eta} left)",
            };
            self.bar.set_style(ProgressStyle::with_template(template).expect("the template is well formed"));
            // This target stays hidden unless standard error is a terminal.
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
