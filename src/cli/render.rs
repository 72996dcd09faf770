//! Errors as text with a snippet, and never with a credential.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::support::error::{Error, Location};
use crate::support::secrets::redact;

const SNIPPET_WIDTH: usize = 2000;

pub fn text(error: &Error, level: Level<'static>, colour: bool) -> String {
    let report = error.report();
    let mut title = level.clone().primary_title(redact(&error.to_string()));
    if let Some(check) = report.check {
        title = title.id(check);
    }
    let hint = report
        .hint
        .as_deref()
        .map(|hint| Level::HELP.with_name("hint").message(redact(hint)));
    let group = Group::with_title(title)
        .elements(report.location.as_ref().map(snippet))
        .elements(hint);
    let renderer = if colour {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    let findings = report
        .findings
        .iter()
        .map(|finding| text(finding, level.clone(), colour));
    let parts: Vec<_> = findings.chain([renderer.render(&[group])]).collect();
    parts.join("\n\n")
}

/// The first line of a location, with its range marked.
fn snippet(location: &Location) -> Snippet<'static, annotate_snippets::Annotation<'static>> {
    let text = &location.file.text;
    let start = text.floor_char_boundary(location.span.start);
    let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let marked = start - line_start..location.span.end.saturating_sub(line_start);
    let line = without_content(&redact(line), marked);
    // A very long line is cut down to the part around the range.
    let from = line.floor_char_boundary((start - line_start).saturating_sub(SNIPPET_WIDTH / 2));
    let shown = line[from..line.floor_char_boundary(from + SNIPPET_WIDTH)].to_owned();
    let within =
        |offset: usize| shown.floor_char_boundary(offset.saturating_sub(line_start + from));
    let span = within(start)..within(location.span.end.max(start));
    Snippet::source(shown)
        .line_start(location.line())
        .path(location.file.path.display().to_string())
        .annotation(AnnotationKind::Primary.span(span))
}

/// A file's `content` may be a secret, so all that follows the key is starred, but for the marked range.
fn without_content(line: &str, marked: Range<usize>) -> String {
    let Some((_, rest)) = line.split_once("content:") else {
        return line.to_owned();
    };
    let value_start = line.len() - rest.trim_start().len();
    let show = |(at, letter): (usize, char)| {
        if at < value_start || marked.contains(&at) {
            letter.to_string()
        } else {
            "*".repeat(letter.len_utf8())
        }
    };
    line.char_indices().map(show).collect()
}
