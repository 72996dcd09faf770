//! Running the installer that this binary carries, and passing on what it says.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;

use super::{Action, Outcome};
use crate::support::error::{Context, Error, Result, error};
use crate::support::progress::Progress;
use crate::support::{disk, interrupt};
use crate::wiring::installer::{self, CHECKS, ImageFacts, Reader};

/// What the installer has said, in lines of the form `@TAG TEXT`.
#[derive(Default)]
struct Transcript {
    action: Option<Action>,
    version: Option<String>,
    previous_version: Option<String>,
    handlers: Vec<String>,
    error: Option<String>,
    hint: Option<String>,
    check: Option<&'static str>,
}

impl Transcript {
    fn take(&mut self, line: &str, progress: &dyn Progress) {
        let tagged = line.strip_prefix('@').and_then(|rest| rest.split_once(' '));
        let (tag, text) = tagged.unwrap_or(("note", line));
        // The text may come from a runtime's log.
        let text = text.replace(char::is_control, " ");
        match (tag, &mut self.error) {
            ("action", _) => self.action = serde_json::from_value(text.into()).ok(),
            ("version", _) => self.version = Some(text),
            ("previous-version", _) => self.previous_version = Some(text),
            ("handler", _) => self.handlers.push(text),
            ("check", _) => self.check = CHECKS.into_iter().find(|check| *check == text),
            ("error", _) => self.error = Some(text),
            ("more", Some(error)) => *error += &format!("\n{text}"),
            ("hint", _) => self.hint = Some(text),
            ("warning", _) => progress.warn(&Error::new(text)),
            ("detail", _) => progress.detail(&text),
            _ => progress.note(&text),
        }
    }

    fn failure(self, status: std::process::ExitStatus) -> Error {
        let Some(message) = self.error else {
            return error!("the installer has ended with {status}")
                .hint("run the command again, which also settles what this run has left");
        };
        let mut error = Error::new(message);
        if let Some(hint) = self.hint {
            error = error.hint(hint);
        }
        match self.check {
            Some(check) => error.found_by(check),
            None => error,
        }
    }
}

/// Runs the installer. The result is `None` if it found nothing to act on.
pub fn run(
    name: &str,
    images: &[ImageFacts<'_>],
    arguments: &[OsString],
    progress: &dyn Progress,
) -> Result<Option<Outcome>> {
    let own_path = std::env::current_exe().unwrap_or_default();
    let reader = Reader::Nodegraft(own_path.to_str().unwrap_or_default());
    // A node may have no writable /tmp.
    let mut script = tempfile::NamedTempFile::new()
        .or_else(|_| tempfile::NamedTempFile::new_in("/run"))
        .context(|| "cannot write the installer to a temporary file")?;
    script.write_all(installer::script(name, images, &reader).as_bytes())?;

    // Ctrl-C reaches the installer too, which undoes its change and then says so.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default())?;
    let _until_it_ends = interrupt::hold();
    let mut child = Command::new("/bin/sh")
        .arg(script.path())
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|cause| disk::failure("run", "/bin/sh".as_ref(), cause))?;
    let mut transcript = Transcript::default();
    let messages = child.stderr.take().map(BufReader::new);
    for line in messages.into_iter().flat_map(|pipe| pipe.split(b'\n')) {
        transcript.take(&String::from_utf8_lossy(&line?), progress);
    }
    let status = child.wait()?;
    if !status.success() {
        return Err(transcript.failure(status));
    }
    Ok(transcript.action.map(|action| Outcome {
        name: name.to_owned(),
        action,
        version: transcript.version,
        previous_version: transcript.previous_version,
        handlers: transcript.handlers,
    }))
}
