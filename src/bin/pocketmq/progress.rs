//! A progress bar that appears only at a terminal, and only once work has been silent for a while.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError;
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

const SILENCE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

const BAR: &str = "{wide_bar} {bytes}/{total_bytes}, {eta} left";
const COUNTER: &str = "{spinner} {bytes}";
const SPINNER: &str = "{spinner} {msg}, {elapsed}";

/// Clones share one bar. It is `None` where standard error is no terminal.
#[derive(Clone)]
pub struct Progress(Option<Arc<Mutex<State>>>);

struct State {
    printed_at: Instant,
    measured_at: Instant,
    /// With its template.
    shown: Option<(ProgressBar, &'static str)>,
}

impl Progress {
    pub fn new() -> Self {
        let state = State { printed_at: Instant::now(), measured_at: Instant::now(), shown: None };
        Self(io::stderr().is_terminal().then(|| Arc::new(state.into())))
    }

    /// Says how many bytes are done, and of how many if that is known.
    pub fn set(&self, done: u64, total: Option<u64>) {
        let Some(mut state) = self.0.as_deref().map(Mutex::lock) else { return };
        state.measured_at = Instant::now();
        if let Some(bar) = state.show(if total.is_some() { BAR } else { COUNTER }, done) {
            if let Some(total) = total.filter(|&total| bar.length() != Some(total)) {
                bar.set_length(total);
            }
            bar.set_position(done);
        }
    }

    /// The bar as the library's long calls take it.
    pub fn reporter(self) -> impl FnMut(u64, u64) {
        move |done, total| self.set(done, Some(total))
    }

    /// Runs `work`, and shows a spinner with `doing` whenever that has no bytes to report.
    pub fn during<T>(&self, doing: &'static str, work: impl FnOnce() -> T) -> T {
        let Some(state) = &self.0 else { return work() };
        let (working, ended) = crossbeam_channel::bounded::<()>(0);
        let spin = move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let mut state = state.lock();
                let stalled = state.measured_at.elapsed();
                if stalled >= SILENCE
                    && let Some(spinner) = state.show(SPINNER, 0)
                {
                    spinner.set_message(doing);
                    spinner.tick();
                }
            }
            state.lock().clear();
        };
        thread::scope(|scope| {
            let _working = working;
            // The work matters more than its spinner.
            let _ = thread::Builder::new().name("progress".into()).spawn_scoped(scope, spin);
            work()
        })
    }

    /// Clears the bar, until work has been silent for a while again.
    pub fn hide(&self) {
        if let Some(mut state) = self.0.as_deref().map(Mutex::lock) {
            state.printed_at = Instant::now();
            state.clear();
        }
    }
}

impl State {
    /// Gives the bar with this template, unless something was printed just now.
    fn show(&mut self, template: &'static str, done: u64) -> Option<&ProgressBar> {
        if self.printed_at.elapsed() < SILENCE {
            return None;
        }
        if self.shown.as_ref().is_none_or(|(_, shown)| *shown != template) {
            self.clear();
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            let bar = ProgressBar::no_length().with_style(style).with_position(done);
            bar.reset_eta();
            self.shown = Some((bar, template));
        }
        self.shown.as_ref().map(|(bar, _)| bar)
    }

    fn clear(&mut self) {
        if let Some((bar, _)) = self.shown.take() {
            bar.finish_and_clear();
        }
    }
}
