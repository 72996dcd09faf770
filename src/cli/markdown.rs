//! Tables of changes in GitHub's and GitLab's Markdown, short enough for the body of a pull request.

use std::fmt::Write;

use crate::support::text;

/// GitHub refuses a body of more than 65,536 characters, and a workflow may add some of its own.
const MOST_BYTES: usize = 60_000;
const MOST_ROWS: usize = 512;
const MOST_CELL_CHARACTERS: usize = 200;
/// A longer table is folded away.
const MOST_OPEN_ROWS: usize = 25;

pub enum Block {
    /// This is written as it is, so it must hold no text from outside.
    Markup(String),
    Table(Table),
}

pub struct Table {
    /// The title is written as it is, too.
    pub title: String,
    /// Each row is a name with its old and its new value, of which either may be empty.
    pub rows: Vec<[String; 3]>,
}

/// The longest tables lose rows until the whole fits.
pub fn render(blocks: &[Block]) -> String {
    let mut most_rows = MOST_ROWS;
    loop {
        let render_block = |block: &Block| match block {
            Block::Markup(text) => format!("{text}\n"),
            Block::Table(table) => table.render(most_rows),
        };
        let page = Vec::from_iter(blocks.iter().map(render_block)).join("\n");
        if page.len() <= MOST_BYTES || most_rows == 0 {
            return page;
        }
        most_rows = most_rows * 3 / 4;
    }
}

impl Table {
    fn render(&self, most_rows: usize) -> String {
        let (title, count) = (&self.title, self.rows.len());
        let mut table = "| | old | new |\n|---|---|---|\n".to_owned();
        for row in self.rows.iter().take(most_rows) {
            let [name, old, new] = row.each_ref().map(|text| cell(text));
            // Writing to a string cannot fail.
            let _ = writeln!(table, "| {name} | {old} | {new} |");
        }
        if count > most_rows {
            let _ = writeln!(table, "| and {} more | | |", count - most_rows);
        }
        if count > MOST_OPEN_ROWS {
            format!("<details><summary>{title}: {count} changes</summary>\n\n{table}\n</details>\n")
        } else {
            format!("**{title}**\n\n{table}")
        }
    }
}

/// A code span, in which a file's name can be no link, mention, tag or end of the cell.
fn cell(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let mut shown: String = text::printable(text);
    if let Some((end, _)) = shown.char_indices().nth(MOST_CELL_CHARACTERS) {
        shown.replace_range(end.., "…");
    }
    // Parsers disagree on whether a backslash before an escaped `|` undoes the escape.
    let shown = shown.replace("\\|", "\\ |").replace('|', "\\|");
    match shown.split(|c| c != '`').map(str::len).max() {
        None | Some(0) => format!("`{shown}`"),
        Some(longest_run) => {
            let fence = "`".repeat(longest_run + 1);
            format!("{fence} {shown} {fence}")
        }
    }
}
