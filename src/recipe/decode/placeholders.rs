//! Fills in `{arch}` and `{version}`.

use url::Url;

use crate::recipe::local::local_path;
use crate::recipe::model::LocalPath;
use crate::recipe::node::YamlNode;
use crate::support::arch::Arch;
use crate::support::error::{Error, Result, error};
use crate::support::secrets::redact;

#[derive(Clone, Copy)]
pub struct Placeholders<'a> {
    pub arch: Arch,
    spelling: &'a str,
    pub version: Option<&'a str>,
}

impl<'a> Placeholders<'a> {
    pub fn new(recipe: &'a YamlNode, arch: Arch) -> Self {
        Self {
            arch,
            spelling: arch.name(),
            version: recipe.get("version").map(YamlNode::text),
        }
    }

    /// The same placeholders, with the source's own version and its spelling of the architecture.
    pub fn within(self, source: &'a YamlNode) -> Self {
        let spelling = source.get("arch").and_then(|map| map.get(self.arch.name()));
        Self {
            arch: self.arch,
            spelling: spelling.map_or(self.spelling, YamlNode::text),
            version: source.get("version").map(YamlNode::text).or(self.version),
        }
    }

    pub fn fill(&self, node: &YamlNode) -> Result<String> {
        self.fill_text(node.text())
    }

    /// Leaves `{version}` as it is.
    pub fn fill_arch(&self, node: &YamlNode) -> Result<String> {
        let version = Some("{version}");
        Self { version, ..*self }.fill(node)
    }

    pub fn fill_text(&self, written: &str) -> Result<String> {
        /// The limit is far above any real path or address, and keeps repeated expansion cheap.
        const MAX_LENGTH: usize = 16 << 10;
        let mut text = written.to_owned();
        for (name, value) in [("{arch}", Some(self.spelling)), ("{version}", self.version)] {
            let count = text.matches(name).count();
            if count == 0 {
                continue;
            }
            if text.contains(&format!("${name}")) {
                return Err(error!("`${name}` is not a placeholder")
                    .hint(format!("write `{name}`, with no `$`")));
            }
            let value = value.ok_or_else(|| {
                error!("`{name}` is used, but no version is given")
                    .hint("add `version` to the source or to the recipe")
            })?;
            if count * value.len() > MAX_LENGTH {
                return Err(error!("this is too long once `{name}` is filled in"));
            }
            text = text.replace(name, value);
        }
        Ok(text)
    }

    pub fn local_path(&self, node: &YamlNode) -> Result<LocalPath> {
        local_path(&self.fill(node)?, &node.at)
    }

    /// No message quotes the address, which may hold a credential.
    pub fn url(&self, node: &YamlNode) -> Result<Url> {
        let text = self.fill(node)?;
        if text.contains(['{', '}']) {
            return Err(unknown_placeholder(node));
        }
        let hint =
            "start it with `https://`, `http://` or `file:///`; for a local file, use `path`";
        let url = Url::parse(&text)
            .map_err(|cause| error!("this is not a valid address: {cause}").hint(hint))?;
        match url.scheme() {
            "http" | "https" => Ok(url),
            "file" if url.host().is_none() && text.contains(":/") => Ok(url),
            "file" => Err(error!("a `file` address needs an absolute path").hint(hint)),
            _ => Err(error!("nodegraft cannot fetch from this kind of address").hint(hint)),
        }
    }
}

fn unknown_placeholder(node: &YamlNode) -> Error {
    let shown = redact(node.text());
    let rest = shown.replace("{arch}", "").replace("{version}", "");
    let name = rest
        .split_once('}')
        .and_then(|(before, _)| before.rsplit_once('{'))
        .filter(|(_, name)| !name.is_empty());
    match name {
        Some((_, name)) => error!("the address has the unknown placeholder `{{{name}}}`"),
        None => error!("the address has a stray brace"),
    }
    .hint("only `{arch}` and `{version}` are filled in; write a brace itself as `%7B` or `%7D`")
}
