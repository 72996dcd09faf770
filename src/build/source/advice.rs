//! The errors for a source whose files cannot be placed as the recipe says, each with a way out.

use super::payload::{Part, Payload};
use crate::image::archive;
use crate::image::tree::ImagePath;
use crate::support::error::{Error, error};
use crate::support::text;

/// The error for a single file in a source that has no `files`.
pub fn needs_a_place(part: &Part) -> Error {
    let name = text::list(part.entries.keys().map(ImagePath::relative));
    unread_archive(part).unwrap_or_else(|| {
        error!("`{name}` is taken as a single file, so it needs a place").hint(
            "add one, such as `files: [{to: /usr/bin/NAME, mode: \"0755\"}]`; \
             an entry with `unpack: true` opens a file that is compressed or an archive",
        )
    })
}

/// The error for a file that looks like an archive in a format that is not read, if it does.
fn unread_archive(part: &Part) -> Option<Error> {
    let (path, entry) = part.entries.first_key_value()?;
    let format = archive::unread_format(entry.content()?.magic())?;
    let name = path.relative();
    let error = error!("`{name}` is in the format {format}, which nodegraft does not read");
    Some(error.hint("pack it again as a tar or a zip, or give the file itself a place in `files`"))
}

pub fn no_match(from: Option<&str>, payload: &Payload) -> Error {
    let Some(from) = from else {
        return error!("the source is empty");
    };
    if let [only] = &payload.parts[..]
        && only.entries.len() == 1
        && let Some(error) = unread_archive(only)
    {
        return error;
    }
    let paths = || payload.leaves().map(ImagePath::relative);
    let ending = format!("/{from}");
    let deeper = paths().find(|path| path.ends_with(&ending));
    let hint = match deeper.or_else(|| text::nearest(from, paths().take(10_000))) {
        Some(path) => format!("did you mean `{path}`?"),
        None if paths().next().is_none() => {
            "`from` is relative to the top of the source".to_owned()
        }
        None => format!("the source holds {}", sample(payload)),
    };
    error!("`{from}` matches nothing in the source").hint(hint)
}

/// The first few files of a source, and how many more it has.
pub fn sample(payload: &Payload) -> String {
    let mut paths = payload.leaves().map(ImagePath::relative);
    let first = text::list(paths.by_ref().take(5));
    match paths.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
