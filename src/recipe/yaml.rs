//! Parses one YAML document into nodes, with aliases and merge keys expanded, within fixed limits.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use serde_saphyr::granit_parser::{
    ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, StrInput, Tag,
};

use super::findings::MAX_QUOTED;
use super::node::{Entry, Map, Value, YamlNode};
use crate::support::error::{Error, Location, Result, SourceText, error};
use crate::support::secrets::redact;
use crate::support::text;

pub const MAX_DEPTH: usize = 64;
/// Copies of anchored values may take this much memory.
pub const MAX_EXPANSION: u64 = 8 << 20;

const CURLY_QUOTES: [char; 7] = ['“', '”', '‘', '’', '„', '«', '»'];
const FALSE_SPACES: [char; 7] = [
    '\u{a0}', '\u{2007}', '\u{202f}', '\u{200b}', '\u{2060}', '\u{3000}', '\u{feff}',
];

/// The file's one document. Its locations point into a copy of the text without credentials.
pub fn parse(source: &SourceText) -> Result<YamlNode> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut reader = Reader {
        parser: Parser::new_from_str_with_options(&source.text, options),
        file: Arc::new(SourceText {
            path: source.path.clone(),
            text: redact(&source.text),
        }),
        anchors: HashMap::new(),
        expansion: 0,
    };
    reader.document()
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    file: Arc<SourceText>,
    anchors: HashMap<usize, YamlNode>,
    expansion: u64,
}

impl<'a> Reader<'a> {
    fn document(&mut self) -> Result<YamlNode> {
        let mut root = None;
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => break,
                (Event::DocumentStart { .. }, start) => {
                    let (event, at) = self.next()?;
                    let node = self.node(event, at, 0)?;
                    if node.is_set() && root.replace(node).is_some() {
                        return Err(error!("a second YAML document starts here")
                            .at(&start)
                            .hint("give each recipe its own file, or remove this `---`"));
                    }
                }
                _ => {}
            }
        }
        root.ok_or_else(|| {
            error!("{} is empty", self.file.path.display())
                .hint("`nodegraft init` writes a recipe to start from")
        })
    }

    fn next(&mut self) -> Result<(Event<'a>, Location)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                Ok((event, self.locate(span.byte_range().unwrap_or_default())))
            }
            Some(Err(fault)) => Err(self.syntax_error(&fault)),
            None => Err(error!("{} ends too early", self.file.path.display())),
        }
    }

    fn locate(&self, span: Range<usize>) -> Location {
        let text = &self.file.text;
        let end = span.end.min(span.start + MAX_QUOTED);
        let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(end);
        let file = self.file.clone();
        Location { file, span }
    }

    /// `depth` counts the lists and maps around the node.
    fn node(&mut self, event: Event<'a>, at: Location, depth: usize) -> Result<YamlNode> {
        let is_text = is_tagged_as_text(event.tag(), &at)?;
        let anchor = event.anchor_id();
        let value = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, &at, depth),
            Event::Scalar { value, style, .. } => {
                let quoted = is_text || !matches!(style, ScalarStyle::Plain { .. });
                scalar(value.into_owned(), quoted, &at)?
            }
            _ if depth >= MAX_DEPTH => return Err(too_deep().at(&at)),
            Event::SequenceStart { .. } => Value::List(self.list(depth + 1)?),
            Event::MappingStart { .. } => Value::Map(self.map(depth + 1)?),
            _ => return Err(error!("a value is missing here").at(&at)),
        };
        let node = YamlNode { value, at };
        if let Some(anchor) = anchor {
            self.charge(measure(&node).bytes, &node.at)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, at: &Location, depth: usize) -> Result<YamlNode> {
        let node =
            self.anchors.get(&anchor).cloned().ok_or_else(|| {
                error!("this alias stands inside the value that it refers to").at(at)
            })?;
        let size = measure(&node);
        self.charge(size.bytes, at)?;
        if depth + size.depth > MAX_DEPTH {
            Err(too_deep().at(at))
        } else {
            Ok(node)
        }
    }

    fn charge(&mut self, bytes: usize, at: &Location) -> Result<()> {
        self.expansion += bytes as u64;
        if self.expansion > MAX_EXPANSION {
            let limit = text::size(MAX_EXPANSION);
            return Err(error!("aliases expand past the limit of {limit}")
                .at(at)
                .hint("use fewer aliases of values that hold aliases"));
        }
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Result<Vec<YamlNode>> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(items),
                (event, at) => items.push(self.node(event, at, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Map> {
        let mut map = Map::new();
        let mut merged = Vec::new();
        loop {
            let (event, key_at) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            let key = self.node(event, key_at.clone(), depth)?;
            let (event, at) = self.next()?;
            let mut node = self.node(event, at, depth)?;
            if matches!(node.value, Value::Blank) {
                node.at = key_at.clone();
            }
            let name = match key.value {
                Value::Scalar { text, quoted } if text == "<<" && !quoted => {
                    match node.value {
                        Value::List(items) => merged.extend(items),
                        _ => merged.push(node),
                    }
                    continue;
                }
                Value::Scalar { text, .. } => text,
                _ => {
                    return Err(error!("a key must be a name")
                        .at(&key_at)
                        .hint("put quotes around text that starts with `{` or `[`"));
                }
            };
            if let Some(first) = map.get(&name) {
                return Err(repeated(&name, &first.key_at, &key_at));
            }
            map.insert(name, Entry { key_at, node });
        }
        for node in merged {
            let Value::Map(defaults) = node.value else {
                return Err(error!("`<<` can merge only maps").at(&node.at));
            };
            for (name, entry) in defaults {
                map.entry(name).or_insert(entry);
            }
        }
        Ok(map)
    }

    fn syntax_error(&self, fault: &ScanError) -> Error {
        let start = fault.marker().byte_offset().unwrap_or_default();
        let at = self.locate(start..start + 1);
        // The parser often stops a line after a character that only looks right.
        let nearby = at.line().saturating_sub(2)..at.line();
        let mut offset = 0;
        for (number, line) in self.file.text.split_inclusive('\n').enumerate() {
            if nearby.contains(&number)
                && let Some((column, error)) = look_alike(line)
            {
                return error.at(&self.locate(offset + column..offset + column + 1));
            }
            offset += line.len();
        }
        let hint = match fault.kind() {
            ErrorKind::RecursionLimitExceeded => return too_deep().at(&at),
            ErrorKind::UnknownAnchor | ErrorKind::MissingAnchorOrAliasName => {
                "define an anchor before its alias, and put quotes around a glob that starts with `*`"
            }
            ErrorKind::UnclosedQuotedScalar | ErrorKind::InvalidQuotedScalarIndent => {
                "close the quotes"
            }
            ErrorKind::UnknownQuotedScalarEscape => "use single quotes around text with a `\\`",
            _ => {
                "check the indentation and the brackets, and put quotes around text with `: `, `{` or `[`"
            }
        };
        error!("this is not valid YAML: {}", fault.info())
            .at(&at)
            .hint(hint)
    }
}

pub fn repeated(key: &str, one: &Location, other: &Location) -> Error {
    let (first, second) = if one.span.start <= other.span.start {
        (one, other)
    } else {
        (other, one)
    };
    error!("the key `{key}` is repeated")
        .at(second)
        .hint(format!(
            "it is first given on line {}; keep one of the two",
            first.line()
        ))
}

fn too_deep() -> Error {
    error!("lists and maps are nested deeper than the limit of {MAX_DEPTH}")
}

fn is_tagged_as_text(tag: Option<&Tag>, at: &Location) -> Result<bool> {
    let Some(tag) = tag else { return Ok(false) };
    match tag.core_suffix() {
        Some("str") => Ok(true),
        Some("int" | "float" | "bool" | "null" | "map" | "seq") => Ok(false),
        _ if tag.suffix() == "merge" => Ok(false),
        _ => Err(error!("a recipe cannot use the tag `{}`", tag.original())
            .at(at)
            .hint("remove the tag, or put quotes around text that starts with `!`")),
    }
}

fn scalar(text: String, quoted: bool, at: &Location) -> Result<Value> {
    if quoted {
        return Ok(Value::Scalar { text, quoted });
    }
    if text.starts_with(CURLY_QUOTES) {
        return Err(curly_quote().at(at));
    }
    // An odd space counts only as a separator, since elsewhere it may be part of a file's name.
    let is_separator = |(index, space): (usize, &str)| {
        let before = text.get(..index).unwrap_or_default();
        matches!(before, "" | "-") || before.ends_with(':') || index + space.len() == text.len()
    };
    if text.match_indices(FALSE_SPACES).any(is_separator) {
        return Err(false_space().at(at));
    }
    let is_written = at.file.text.get(at.span.clone()) == Some(&text);
    Ok(match text.as_str() {
        "" | "~" if text.is_empty() || !is_written => Value::Blank,
        "~" | "null" | "Null" | "NULL" => Value::Null,
        _ => Value::Scalar { text, quoted },
    })
}

/// The first character of a line that looks like YAML's syntax and is not.
fn look_alike(line: &str) -> Option<(usize, Error)> {
    let code = line.split('#').next()?;
    if code.starts_with("```") {
        return Some((0, error!("this line is a Markdown fence").hint("remove it")));
    }
    let indentation = code.strip_suffix(code.trim_start_matches([' ', '\t', '-']))?;
    if let Some(column) = indentation.find('\t')
        && !code.trim().is_empty()
    {
        let error = error!("this line is indented with a tab").hint("indent with spaces");
        return Some((column, error));
    }
    let space = code.find(FALSE_SPACES).map(|at| (at, false_space()));
    space.or_else(|| code.find(CURLY_QUOTES).map(|at| (at, curly_quote())))
}

fn curly_quote() -> Error {
    error!("YAML does not take curly (smart) quotes as quotes")
        .hint("use straight quotes: `\"` or `'`")
}

fn false_space() -> Error {
    error!("there is a non-breaking or invisible space here")
        .hint("type an ordinary space in its place; such spaces come with text copied from a page")
}

struct Size {
    bytes: usize,
    depth: usize,
}

fn measure(node: &YamlNode) -> Size {
    const BYTES_PER_NODE: usize = 128;
    let mut size = Size {
        bytes: BYTES_PER_NODE + node.text().len(),
        depth: 0,
    };
    let mut add = |key: &str, child: &YamlNode| {
        let child = measure(child);
        size.bytes += key.len() + child.bytes;
        size.depth = size.depth.max(child.depth + 1);
    };
    match &node.value {
        Value::List(items) => items.iter().for_each(|item| add("", item)),
        Value::Map(map) => map.iter().for_each(|(key, entry)| add(key, &entry.node)),
        _ => {}
    }
    size
}
