//! What a maintainer script's `update-alternatives` and `dpkg-divert` lines say.

use super::shell::{self, Argument, Line};
use crate::image::tree::ImagePath;

const UPDATE_ALTERNATIVES: &str = "update-alternatives";
const DPKG_DIVERT: &str = "dpkg-divert";
/// These commands may mention a program, and never run it.
const INERT_COMMANDS: [&str; 6] = [":", "[", "[[", "echo", "printf", "test"];

#[derive(Debug, PartialEq)]
pub struct Link {
    pub path: ImagePath,
    pub target: ImagePath,
}

/// One `update-alternatives --install`.
#[derive(Debug)]
pub struct Alternative {
    pub line: usize,
    pub name: String,
    pub link: Link,
    /// The priority may be computed, which matters only where there is a rival.
    pub priority: Option<i64>,
    pub followers: Vec<Link>,
}

/// One `dpkg-divert --add`: other packages' files at `from` go to `to`.
#[derive(Debug)]
pub struct Diversion {
    pub from: ImagePath,
    pub to: ImagePath,
}

/// A line that makes a link, and does not say literally which.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable {
    pub line: usize,
    /// The link's path, as far as it is known.
    pub link: String,
    /// The line's main link is known, and this one only follows it.
    pub is_follower: bool,
}

#[derive(Debug, Default)]
pub struct Script {
    pub alternatives: Vec<Alternative>,
    /// The name and the target of each alternative that `--set` selects.
    pub selections: Vec<(String, ImagePath)>,
    pub diversions: Vec<Diversion>,
    /// The paths whose diversions the script removes.
    pub restored: Vec<ImagePath>,
    pub unreadable: Vec<Unreadable>,
}

impl Script {
    pub fn read(text: &str) -> Self {
        let mut script = Self::default();
        if text.contains(UPDATE_ALTERNATIVES) || text.contains(DPKG_DIVERT) {
            for line in shell::lines(text) {
                script.read_line(&line);
            }
        }
        script.unreadable.dedup();
        script
    }

    fn read_line(&mut self, Line { number, arguments }: &Line) {
        let texts: Vec<_> = arguments.iter().map(|argument| &*argument.text).collect();
        if texts
            .first()
            .is_some_and(|name| INERT_COMMANDS.contains(name))
        {
            return;
        }
        let arguments_of = |program| {
            let is_program = |text: &&str| text.rsplit('/').next() == Some(program);
            Some(&arguments[texts.iter().position(is_program)? + 1..])
        };
        let mentions = |word| texts.iter().any(|text| text.contains(word));
        if let Some(arguments) = arguments_of(UPDATE_ALTERNATIVES) {
            self.read_alternative(*number, arguments);
        } else if let Some(arguments) = arguments_of(DPKG_DIVERT) {
            self.read_diversion(arguments);
        } else if mentions(UPDATE_ALTERNATIVES) && mentions("--install") {
            // The call is inside `eval` or a substitution, or the script is in another language.
            self.give_up(*number, &texts.join(" "), false);
        }
    }

    fn give_up(&mut self, line: usize, link: &str, is_follower: bool) {
        self.unreadable.push(Unreadable {
            line,
            link: link.to_owned(),
            is_follower,
        });
    }

    fn read_alternative(&mut self, line: usize, arguments: &[Argument]) {
        const OPTIONS: [&str; 4] = ["--debug", "--force", "--quiet", "--verbose"];
        if let Some([name, target, ..]) = after("--set", arguments) {
            let selection = path_of(target).map(|target| (name.text.clone(), target));
            self.selections.extend(selection);
            return;
        }
        let Some(operands) = after("--install", arguments) else {
            let is_action =
                |word: &Argument| word.text.starts_with("--") && !OPTIONS.contains(&&*word.text);
            if !arguments.iter().any(is_action)
                && let Some(unknown) = arguments.iter().find(|argument| !argument.is_literal)
            {
                self.give_up(line, &unknown.text, false);
            }
            return;
        };
        if let [path, name, target, priority, rest @ ..] = operands
            && name.is_literal
            && let Some(link) = link_of(path, target)
        {
            let followers = self.read_followers(line, rest);
            self.alternatives.push(Alternative {
                line,
                name: name.text.clone(),
                link,
                priority: priority.text.parse().ok(),
                followers,
            });
        } else {
            self.give_up(line, operands.first().map_or("", |path| &path.text), false);
        }
    }

    fn read_followers(&mut self, line: usize, mut arguments: &[Argument]) -> Vec<Link> {
        let mut followers = Vec::new();
        while let [first, rest @ ..] = arguments {
            arguments = rest;
            if let ("--slave" | "--follower", [path, _, target, rest @ ..]) = (&*first.text, rest) {
                arguments = rest;
                match link_of(path, target) {
                    Some(link) => followers.push(link),
                    None => self.give_up(line, &path.text, true),
                }
            } else if !first.is_literal {
                self.give_up(line, &first.text, true);
            }
        }
        followers
    }

    /// A diversion that cannot be read needs no finding of its own. It matters only where two
    /// packages have one path, and that is a finding already.
    fn read_diversion(&mut self, arguments: &[Argument]) {
        const VALUED_OPTIONS: [&str; 5] =
            ["--admindir", "--divert", "--instdir", "--package", "--root"];
        const NOT_ADDING: [&str; 4] = ["--list", "--listpackage", "--local", "--truename"];
        let has = |option| after(option, arguments).is_some();
        let mut operand = None;
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            if VALUED_OPTIONS.contains(&&*word.text) {
                words.next();
            } else if !word.text.starts_with("--") {
                operand = Some(word);
            }
        }
        let Some(from) = operand.and_then(path_of) else {
            return;
        };
        let to = match after("--divert", arguments) {
            Some(rest) => rest.first().and_then(path_of),
            None => format!("{from}.distrib").parse().ok(),
        };
        // Debian's move into /usr diverts the old spelling of a path, only to guard it during an upgrade.
        let Some(to) = to.filter(|to| !to.name().ends_with("usr-is-merged")) else {
            return;
        };
        if has("--remove") {
            self.restored.push(from);
        } else if !NOT_ADDING.into_iter().any(has) {
            self.diversions.push(Diversion { from, to });
        }
    }
}

fn after<'a>(option: &str, arguments: &'a [Argument]) -> Option<&'a [Argument]> {
    let position = arguments.iter().position(|word| word.text == option)?;
    Some(&arguments[position + 1..])
}

fn path_of(argument: &Argument) -> Option<ImagePath> {
    let is_path = argument.is_literal && argument.text.starts_with('/');
    argument.text.parse().ok().filter(|_| is_path)
}

fn link_of(path: &Argument, target: &Argument) -> Option<Link> {
    Some(Link {
        path: path_of(path)?,
        target: path_of(target)?,
    })
}
