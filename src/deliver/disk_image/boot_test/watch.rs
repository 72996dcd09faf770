//! Following a boot to the end of its test, or to the point where it cannot get there.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::machine::Machine;
use super::report::{Case, Findings};
use crate::support::error::{Error, Result};
use crate::support::progress::Progress;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
const CONSOLE_LINES_SHOWN: usize = 8;
/// What a console shows when a boot waits for a person. The test would fail at its time limit all the
/// same, so these only spare the wait.
const DEAD_ENDS: [(&str, &str); 7] = [
    ("No bootable device", "the BIOS finds nothing to boot"),
    ("No bootable option", "the firmware finds nothing to boot"),
    (
        "UEFI Interactive Shell",
        "the firmware finds nothing to boot",
    ),
    ("Entering rescue mode", "GRUB cannot load its files"),
    ("Kernel panic - not syncing", "the kernel has panicked"),
    ("built-in shell (ash)", "the initrd has given up"),
    ("Entering emergency mode", "the initrd has given up"),
];

/// Stops the machine before it returns.
pub fn until_done(
    mut machine: Machine,
    time_limit: Duration,
    progress: &dyn Progress,
) -> Result<Findings> {
    let started = Instant::now();
    let mut last_heard = started;
    let mut guest = Guest::default();
    let mut console = VecDeque::new();
    let cause = loop {
        let is_off = machine.is_off()?;
        for line in machine.report.new_lines()? {
            guest.take(&line, progress);
            last_heard = Instant::now();
        }
        if guest.has_ended {
            return Ok(guest.findings);
        }
        let mut dead_end = None;
        for line in machine.console.new_lines()? {
            let found = DEAD_ENDS.iter().find(|(sign, _)| line.contains(sign));
            dead_end = dead_end.or(found);
            console.extend((!line.trim().is_empty()).then_some(line));
            console.drain(..console.len().saturating_sub(CONSOLE_LINES_SHOWN));
            if dead_end.is_some() {
                break;
            }
        }
        let seconds = started.elapsed().as_secs();
        if let Some((_, cause)) = dead_end {
            break (*cause).to_owned();
        } else if is_off {
            break "the machine has switched itself off".to_owned();
        } else if started.elapsed() > time_limit {
            break format!(
                "the time limit is over after {seconds} s, {}",
                guest.stage()
            );
        } else if last_heard.elapsed() > SILENCE_LIMIT {
            progress.note(&format!("{seconds} s have passed, {}", guest.stage()));
            last_heard = Instant::now();
        }
        std::thread::sleep(POLL_INTERVAL);
    };
    let shown = if console.is_empty() {
        "The serial console is empty.".to_owned()
    } else {
        format!(
            "The console ends with:\n  {}",
            Vec::from(console).join("\n  ")
        )
    };
    let failure = Case::failed_boot(format!("{cause}\n{shown}"));
    guest.findings.cases.push(failure);
    Ok(guest.findings)
}

/// What the guest's script has said, in lines of the form `@TAG TEXT`.
#[derive(Default)]
struct Guest {
    findings: Findings,
    step: Option<String>,
    /// The last message was a case, to whose reason a `more` line belongs.
    is_in_case: bool,
    has_ended: bool,
}

impl Guest {
    fn take(&mut self, line: &str, progress: &dyn Progress) {
        let tagged = line.strip_prefix('@').and_then(|rest| rest.split_once(' '));
        let (tag, text) = tagged.unwrap_or(("detail", line));
        let cases = &mut self.findings.cases;
        match tag {
            "case" => cases.push(Case::parse(text)),
            "more" if self.is_in_case => {
                let reason = cases.last_mut().and_then(|case| case.reason.as_mut());
                reason
                    .into_iter()
                    .for_each(|reason| *reason += &format!("\n{text}"));
            }
            "error" => cases.push(Case::failed_boot(text.to_owned())),
            "stand-in" => {
                progress.note(&format!("this copy gets a stand-in for {text}"));
                self.findings.stand_ins.push(text.to_owned());
            }
            "step" => {
                progress.note(text);
                self.step = Some(text.to_owned());
            }
            "warning" => progress.warn(&Error::new(text)),
            "end" => self.has_ended = true,
            _ => progress.detail(text),
        }
        self.is_in_case = tag == "case" || (tag == "more" && self.is_in_case);
    }

    fn stage(&self) -> String {
        match &self.step {
            Some(step) => format!("and the guest is still {step}"),
            None => "and the disk has not booted as far as systemd".to_owned(),
        }
    }
}
