//! Standard error: progress bars on a terminal, plain lines elsewhere.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use annotate_snippets::Level;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use super::render;
use crate::support::error::Error;
use crate::support::progress::{Progress, Silent, Task};

/// Without a terminal, smaller tasks are not worth a line.
const NOTABLE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

pub struct Console {
    verbosity: Verbosity,
    bars: Option<MultiProgress>,
    colour: bool,
    warnings: AtomicUsize,
}

impl Console {
    pub fn new(verbosity: Verbosity) -> Self {
        let is_terminal = io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self {
            verbosity,
            warnings: AtomicUsize::new(0),
            bars: (is_terminal && verbosity > Verbosity::Quiet).then(MultiProgress::new),
            colour: is_terminal
                && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        }
    }

    pub fn fail(&self, error: &Error) {
        self.write(&render::text(error, Level::ERROR, self.colour));
    }

    fn say(&self, least: Verbosity, text: &str) {
        if self.verbosity >= least {
            self.write(&crate::support::secrets::redact(text));
        }
    }

    fn write(&self, text: &str) {
        // With stderr gone there is nobody to tell.
        let write = || drop(writeln!(io::stderr().lock(), "{text}"));
        match &self.bars {
            Some(bars) => bars.suspend(write),
            None => write(),
        }
    }
}

impl Progress for Console {
    fn note(&self, text: &str) {
        self.say(Verbosity::Normal, text);
    }

    fn detail(&self, text: &str) {
        self.say(Verbosity::Verbose, text);
    }

    fn warn(&self, warning: &Error) {
        self.warnings.fetch_add(1, Ordering::Relaxed);
        self.write(&render::text(warning, Level::WARNING, self.colour));
    }

    fn warnings(&self) -> usize {
        self.warnings.load(Ordering::Relaxed)
    }

    fn task(&self, label: &str, total: Option<u64>) -> Box<dyn Task> {
        let Some(bars) = &self.bars else {
            match total {
                Some(total) if total < NOTABLE_BYTES => self.detail(label),
                Some(total) => {
                    self.note(&format!("{label} ({})", crate::support::text::size(total)))
                }
                None => self.note(label),
            }
            return Box::new(Silent);
        };
        let (bar, template) = match total {
            Some(total) => (
                ProgressBar::new(total),
                "{msg:40!} [{wide_bar}] {bytes}/{total_bytes}",
            ),
            None => (ProgressBar::no_length(), "{msg:40!} {spinner} {bytes}"),
        };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = bar
            .with_style(style.progress_chars("=> "))
            .with_finish(ProgressFinish::AndClear);
        let bar = bars.add(bar);
        bar.set_message(label.to_owned());
        Box::new(bar)
    }
}

impl Task for ProgressBar {
    fn advance(&self, bytes: u64) {
        self.inc(bytes);
    }
}
