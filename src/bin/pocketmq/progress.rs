//! A progress bar that appears only at a terminal, and only once work has been silent for a while.

use std::io::{self, IsTerminal};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

const SILENCE: Duration = Duration::from_millis(500);

/// Clones share one bar. It is `None` where standard error is no terminal.
#[derive(Clone)]
pub struct Progress(Option<Arc<Mutex<State>>>);

struct State {
    silent_since: Instant,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new() -> Self {
        let state = State { silent_since: Instant::now(), bar: None };
        Self(io::stderr().is_terminal().then(|| Arc::new(state.into())))
    }

    /// Says how many bytes are done, and of how many if that is known.
    pub fn set(&self, done: u64, total: Option<u64>) {
        let Some(state) = &self.0 else { return };
        let state = &mut *state.lock();
        if state.silent_since.elapsed() < SILENCE {
            return;
        }
        let bar = state.bar.get_or_insert_with(|| {
            let template = match total {
                Some(_) => "{wide_bar} {bytes}/{total_bytes}, {eta} left",
                None => "{spinner} {bytes}",
            };
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            let bar = ProgressBar::no_length().with_style(style).with_position(done);
            bar.reset_eta();
            bar
        });
        if let Some(total) = total.filter(|&total| bar.length() != Some(total)) {
            bar.set_length(total);
        }
        bar.set_position(done);
    }

    /// The bar as the library's long calls take it.
    pub fn reporter(self) -> impl FnMut(u64, u64) + Send {
        move |done, total| self.set(done, Some(total))
    }

    /// Clears the bar, until work has been silent for a while again.
    pub fn hide(&self) {
        if let Some(state) = &self.0 {
            let shown =
                mem::replace(&mut *state.lock(), State { silent_since: Instant::now(), bar: None })
                    .bar;
            shown.inspect(ProgressBar::finish_and_clear);
        }
    }
}
