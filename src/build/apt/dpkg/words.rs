//! Splits a shell script into commands and words. It accepts any text, and runs nothing.

/// Each of these becomes a command of its own where a command starts.
const KEYWORDS: [&str; 14] = [
    "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "case", "esac", "{", "}",
    "!",
];

pub enum Piece {
    Text(String),
    Variable {
        name: String,
        is_quoted: bool,
    },
    /// A substitution or a glob, as written. Only running the script would give its value.
    Unknown(String),
}

#[derive(Default)]
pub struct Word(pub Vec<Piece>);

impl Word {
    /// The word as written, without its quotes.
    pub fn text(&self) -> String {
        let written = |piece: &Piece| match piece {
            Piece::Text(text) | Piece::Unknown(text) => text.clone(),
            Piece::Variable { name, .. } => format!("${name}"),
        };
        self.0.iter().map(written).collect()
    }

    fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.0.push(Piece::Text(text.to_owned())),
        }
    }
}

/// A simple command without its redirections, or a keyword.
#[derive(Default)]
pub struct Command {
    pub line: usize,
    pub words: Vec<Word>,
    /// It follows `&&` or `||`.
    pub is_conditional: bool,
}

impl Command {
    pub fn name(&self) -> String {
        self.words.first().map(Word::text).unwrap_or_default()
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_in_name)
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

pub fn commands(script: &str) -> Vec<Command> {
    let mut lexer = Lexer {
        rest: script,
        line: 1,
        current: Command::default(),
        commands: Vec::new(),
        here_documents: Vec::new(),
    };
    while !lexer.rest.is_empty() {
        lexer.step();
    }
    lexer.end_command();
    lexer.commands
}

struct Lexer<'a> {
    rest: &'a str,
    line: usize,
    current: Command,
    commands: Vec<Command>,
    /// The last lines of the here-documents that start after this line.
    here_documents: Vec<String>,
}

impl<'a> Lexer<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        taken
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|letter| !is_wanted(letter));
        self.take(end.unwrap_or(self.rest.len()))
    }

    fn take_letter(&mut self) -> &'a str {
        self.take(self.rest.chars().next().map_or(0, char::len_utf8))
    }

    /// Takes the text before `end`, and drops `end`.
    fn take_until(&mut self, end: char) -> &'a str {
        let text = self.take_while(|letter| letter != end);
        self.take_letter();
        text
    }

    /// Takes the text before the bracket that closes one which is open already, and drops that bracket.
    fn take_enclosed(&mut self, open: char, close: char) -> &'a str {
        let mut depth = 1;
        let end = self.rest.char_indices().find(|&(_, letter)| {
            depth += i64::from(letter == open) - i64::from(letter == close);
            depth == 0
        });
        let text = self.take(end.map_or(self.rest.len(), |(at, _)| at));
        self.take_letter();
        text
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let is_there = self.rest.starts_with(prefix);
        if is_there {
            self.take(prefix.len());
        }
        is_there
    }

    fn step(&mut self) {
        let after_digits = self
            .rest
            .trim_start_matches(|next: char| next.is_ascii_digit());
        if after_digits.starts_with(['<', '>']) {
            self.skip_redirection();
        } else if self.skip("\\\n") || self.skip(" ") || self.skip("\t") {
            // Blanks only separate words.
        } else if self.skip("#") {
            self.take_while(|letter| letter != '\n');
        } else if self.skip("\n") {
            self.end_command();
            for last_line in std::mem::take(&mut self.here_documents) {
                while !self.rest.is_empty() && self.take_until('\n').trim() != last_line {}
            }
        } else if self.skip("&&") || self.skip("||") {
            self.end_command();
            self.current.is_conditional = true;
        } else if self.skip(";;") {
            self.end_command();
            self.current.words = vec![Word(vec![Piece::Text(";;".to_owned())])];
            self.end_command();
        } else if self.rest.starts_with([';', '&', '|', '(', ')']) {
            self.take_letter();
            self.end_command();
        } else {
            self.add_word();
        }
    }

    fn end_command(&mut self) {
        if !self.current.words.is_empty() {
            self.commands.push(std::mem::take(&mut self.current));
        }
    }

    fn skip_redirection(&mut self) {
        self.take_while(|letter| letter.is_ascii_digit());
        let operator = self.take_while(|letter| "<>&|".contains(letter));
        self.skip("-");
        self.take_while(|letter| letter == ' ' || letter == '\t');
        let target = self.word();
        if operator == "<<" {
            self.here_documents.push(target.text());
        }
    }

    fn add_word(&mut self) {
        let is_first = self.current.words.is_empty();
        if is_first {
            self.current.line = self.line;
        }
        let word = self.word();
        let is_keyword = is_first && KEYWORDS.contains(&&*word.text());
        self.current.words.push(word);
        if is_keyword {
            self.end_command();
        }
    }

    fn word(&mut self) -> Word {
        let mut word = Word::default();
        let mut is_quoted = false;
        while let Some(next) = self.rest.chars().next() {
            if !is_quoted && " \t\n;&|()<>".contains(next) {
                break;
            }
            let letter = self.take_letter();
            match next {
                '"' => {
                    is_quoted = !is_quoted;
                    word.push_text("");
                }
                '\'' if !is_quoted => word.push_text(self.take_until('\'')),
                '\\' => word.push_text(self.take_letter().trim_matches('\n')),
                '`' => word
                    .0
                    .push(Piece::Unknown(format!("`{}`", self.take_until('`')))),
                '$' => word.0.push(self.substitution(is_quoted)),
                '*' | '?' | '[' | '{' if !is_quoted => word.0.push(Piece::Unknown(letter.into())),
                _ => word.push_text(letter),
            }
        }
        word
    }

    /// Reads what follows a `$`.
    fn substitution(&mut self, is_quoted: bool) -> Piece {
        if self.skip("(") {
            return Piece::Unknown(format!("$({})", self.take_enclosed('(', ')')));
        }
        let name = if self.skip("{") {
            // An empty default changes nothing.
            self.take_enclosed('{', '}').trim_end_matches(":-")
        } else {
            self.take_while(is_in_name)
        };
        if !is_name(name) {
            return Piece::Unknown(format!("${name}"));
        }
        let name = name.to_owned();
        Piece::Variable { name, is_quoted }
    }
}
