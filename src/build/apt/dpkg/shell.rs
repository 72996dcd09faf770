//! Fills in what a script's commands say literally: plain variables, and loops over plain words.
//!
//! Conditions are not evaluated. So every command counts, and a variable that is set in a branch
//! is unknown after that branch.

use std::collections::HashMap;

use super::words::{self, Command, Piece, Word, is_name};

/// How many bytes the variables and loops of one script may add. Past that, they are unknown.
const MAX_EXPANSION: usize = 4 << 20;
const MAX_LOOP_DEPTH: usize = 16;

#[derive(Clone)]
pub struct Argument {
    /// What is not known of it stands here as written.
    pub text: String,
    pub is_literal: bool,
}

pub struct Line {
    pub number: usize,
    pub arguments: Vec<Argument>,
}

/// The script's commands, with those in a loop once for each round.
pub fn lines(script: &str) -> Vec<Line> {
    let mut reader = Reader {
        // dpkg sets this variable, to nothing on a running system.
        variables: HashMap::from([("DPKG_ROOT".to_owned(), String::new())]),
        blocks: Vec::new(),
        allowance: MAX_EXPANSION,
        lines: Vec::new(),
    };
    reader.read(&words::commands(script), 0);
    reader.lines
}

struct Reader {
    variables: HashMap<String, String>,
    /// The variables that each open block has set.
    blocks: Vec<Vec<String>>,
    allowance: usize,
    lines: Vec<Line>,
}

impl Reader {
    fn read(&mut self, mut commands: &[Command], loop_depth: usize) {
        while let [command, rest @ ..] = commands {
            commands = rest;
            match &*command.name() {
                "if" | "case" | "do" | "{" => self.blocks.push(Vec::new()),
                "elif" | "else" | ";;" => {
                    self.close_block();
                    self.blocks.push(Vec::new());
                }
                "fi" | "esac" | "done" | "}" => self.close_block(),
                "for" => commands = self.read_loop(command, rest, loop_depth),
                "read" | "unset" => {
                    for word in &command.words {
                        self.variables.remove(&word.text());
                    }
                }
                _ => self.read_simple(command),
            }
        }
    }

    fn close_block(&mut self) {
        for name in self.blocks.pop().unwrap_or_default() {
            self.variables.remove(&name);
        }
    }

    fn set(&mut self, name: &str, value: Option<&str>) {
        match value {
            Some(value) => self.variables.insert(name.to_owned(), value.to_owned()),
            None => self.variables.remove(name),
        };
        if let Some(block) = self.blocks.last_mut() {
            block.push(name.to_owned());
        }
    }

    fn spend(&mut self, bytes: usize) -> bool {
        self.allowance = self.allowance.saturating_sub(bytes);
        self.allowance > 0
    }

    /// Reads the body once for each of the loop's values, if they are known. Returns what is left to read.
    fn read_loop<'c>(
        &mut self,
        head: &Command,
        rest: &'c [Command],
        loop_depth: usize,
    ) -> &'c [Command] {
        let name = head.words.get(1).map(Word::text).unwrap_or_default();
        self.set(&name, None);
        let listed = head.words.iter().skip(3);
        let values: Vec<_> = listed.flat_map(|word| self.expand(word, true)).collect();
        let are_known = !values.is_empty() && values.iter().all(|value| value.is_literal);
        if !are_known || loop_depth == MAX_LOOP_DEPTH || self.allowance == 0 {
            return rest;
        }
        let (body, after) = rest.split_at(body_length(rest));
        let words = body.iter().flat_map(|command| &command.words);
        let size: usize = words.map(|word| word.text().len() + 1).sum();
        if !self.spend(size.saturating_mul(values.len())) {
            return rest;
        }
        for value in values {
            self.set(&name, Some(&value.text));
            self.read(body, loop_depth + 1);
        }
        after
    }

    fn read_simple(&mut self, command: &Command) {
        let is_declaration = ["declare", "export", "local", "readonly"].contains(&&*command.name());
        if !is_declaration && !command.words.iter().all(is_assignment) {
            let words = command.words.iter();
            let arguments = words.flat_map(|word| self.expand(word, true)).collect();
            let number = command.line;
            self.lines.push(Line { number, arguments });
            return;
        }
        for word in &command.words {
            for Argument { text, is_literal } in self.expand(word, false) {
                if let Some((name, value)) = text.split_once('=') {
                    let is_known = is_literal && !command.is_conditional && is_name(name);
                    self.set(name.trim_end_matches('+'), is_known.then_some(value));
                }
            }
        }
    }

    /// The arguments that a word becomes. With `splits`, an unquoted variable may give several, or none.
    fn expand(&mut self, word: &Word, splits: bool) -> Vec<Argument> {
        let mut done = Vec::new();
        let mut current = None;
        for piece in &word.0 {
            match piece {
                Piece::Text(text) => append(&mut current, text, true),
                Piece::Unknown(text) => append(&mut current, text, false),
                Piece::Variable { name, is_quoted } => match self.value(name) {
                    None => append(&mut current, &format!("${name}"), false),
                    Some(value) if *is_quoted || !splits => append(&mut current, &value, true),
                    Some(value) => {
                        for (position, field) in value.split([' ', '\t', '\n']).enumerate() {
                            done.extend(current.take_if(|_| position > 0));
                            if !field.is_empty() {
                                append(&mut current, field, !field.contains(['*', '?', '[']));
                            }
                        }
                    }
                },
            }
        }
        done.extend(current);
        done
    }

    fn value(&mut self, name: &str) -> Option<String> {
        let value = self
            .variables
            .get(name)
            .filter(|_| self.allowance > 0)?
            .clone();
        self.spend(value.len()).then_some(value)
    }
}

fn append(argument: &mut Option<Argument>, text: &str, is_literal: bool) {
    let argument = argument.get_or_insert(Argument {
        text: String::new(),
        is_literal,
    });
    argument.text.push_str(text);
    argument.is_literal &= is_literal;
}

fn is_assignment(word: &Word) -> bool {
    let text = word.text();
    let name = text.split_once('=').map(|(name, _)| name);
    name.is_some_and(|name| is_name(name.trim_end_matches('+')))
}

/// How many commands there are from a loop's `do` to its `done`.
fn body_length(commands: &[Command]) -> usize {
    let mut depth = 0;
    let end = commands.iter().position(|command| {
        match &*command.name() {
            "do" => depth += 1,
            "done" => depth -= 1,
            _ => {}
        }
        depth <= 0
    });
    end.map_or(commands.len(), |last| last + 1)
}
