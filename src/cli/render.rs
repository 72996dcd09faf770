//! Errors as text with a snippet, or as JSON, and never with a credential.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::error::{Error, Location};
use crate::net::is_secret_parameter;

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
    let shown = redact(line);
    let within = |offset: usize| shown.floor_char_boundary(offset.saturating_sub(line_start));
    let span = within(start)..within(location.span.end.max(start));
    Snippet::source(shown)
        .line_start(location.line())
        .path(location.file.path.display().to_string())
        .annotation(AnnotationKind::Primary.span(span))
}

pub fn json(error: &Error) -> serde_json::Value {
    let report = error.report();
    serde_json::json!({
        "message": redact(&error.to_string()),
        "check": report.check,
        "file": report.location.as_ref().map(|at| at.file.path.to_string_lossy()),
        "line": report.location.as_ref().map(Location::line),
        "hint": report.hint.as_deref().map(redact),
        "findings": report.findings.iter().map(json).collect::<Vec<_>>(),
    })
}

/// Overwrites the credentials in any address with as many `*`, so that positions stay true.
/// Code shows addresses through `net::public`; this catches what is quoted from a user's file.
pub fn redact(text: &str) -> String {
    let ends_address = |c: char| c.is_whitespace() || "\"'`".contains(c);
    let mut shown = text.to_owned();
    let mut hide = |start: usize, length: usize| {
        shown.replace_range(start..start + length, &"*".repeat(length))
    };
    for (at, separator) in text.match_indices("://") {
        let start = at + separator.len();
        let address = text[start..].split(ends_address).next().unwrap_or_default();
        let authority = address.split('/').next().unwrap_or_default();
        // A password with a bare `/` makes no valid address, and an error then quotes it.
        let has_bad_port = authority
            .rsplit_once(':')
            .is_some_and(|(_, port)| port.parse::<u16>().is_err());
        let suspect = if has_bad_port && !authority.contains('@') {
            address
        } else {
            authority
        };
        hide(start, suspect.rfind('@').unwrap_or(0));
        for (at, _) in address.match_indices(['?', '&']) {
            let pair = address[at + 1..].split('&').next().unwrap_or_default();
            if let Some((name, value)) = pair
                .split_once('=')
                .filter(|(name, _)| is_secret_parameter(name))
            {
                hide(start + at + name.len() + 2, value.len());
            }
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn credentials_are_hidden_in_place() {
        for (text, expected) in [
            (
                "url: https://me:pw@example.org/a@b",
                "url: https://*****@example.org/a@b",
            ),
            (
                "`http://me:p/é@example.org`",
                "`http://*******@example.org`",
            ),
            (
                "https://example.org/?v=1&token=abc x",
                "https://example.org/?v=1&token=*** x",
            ),
            (
                "oci://example.org:5000/a@sha256:00",
                "oci://example.org:5000/a@sha256:00",
            ),
        ] {
            assert_eq!(redact(text), expected);
        }
    }
}
