//! What a maintainer script prepares for a package's services: accounts, directories and configuration.

use std::collections::BTreeSet;

use super::shell::{self, Argument};
use crate::image::tree::{ImagePath, Mode};
use crate::recipe::Access;

/// The options of `adduser`, `useradd` and their kin that take a value.
const ACCOUNT_OPTIONS: &str = "--base-dir --comment --conf --firstgid --firstuid --gecos --gid --groups \
    --home --home-dir --ingroup --lastgid --lastuid --shell --uid -G -K -b -c -d -e -f -g -k -p -s -u";
const FILE_OPTIONS: &str = "--group --mode --owner -g -m -o";
const UCF_OPTIONS: &str = "--src-dir --state-dir --sum-file -s";

#[derive(Debug, Default)]
pub struct Preparation {
    /// Each system user, with its home.
    pub users: Vec<(String, Option<ImagePath>)>,
    pub groups: Vec<String>,
    /// Each user, with a group that it joins.
    pub members: Vec<(String, String)>,
    /// Whether any line adds an account, even one whose name only running it would tell.
    pub adds_accounts: bool,
    pub directories: Vec<ImagePath>,
    /// Each file of the package that `ucf` copies, with its place in `/etc`.
    pub copies: Vec<(ImagePath, ImagePath)>,
    /// The changes of owner and mode, in order.
    pub changes: Vec<AccessChange>,
    /// The paths that the script copies to, touches, or gives an owner or a mode.
    pub written: BTreeSet<ImagePath>,
}

#[derive(Debug)]
pub struct AccessChange {
    pub path: ImagePath,
    pub is_recursive: bool,
    pub access: Access,
}

/// A command's arguments. What only running the script would tell is `None`.
#[derive(Default)]
struct Call<'a> {
    options: Vec<(&'a str, Option<&'a str>)>,
    operands: Vec<Option<&'a str>>,
}

impl<'a> Call<'a> {
    fn new(arguments: &'a [Argument], valued: &str) -> Self {
        let literal = |word: &'a Argument| word.is_literal.then_some(word.text.as_str());
        let mut call = Self::default();
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            let text = word.text.as_str();
            if !text.starts_with('-') {
                call.operands.push(literal(word));
            } else if let Some((option, value)) = text.split_once('=') {
                call.options.push((option, literal(word).and(Some(value))));
            } else if valued.split(' ').any(|option| option == text) {
                call.options.push((text, words.next().and_then(literal)));
            } else {
                call.options.push((text, None));
            }
        }
        call
    }

    fn has(&self, names: &[&str]) -> bool {
        self.options.iter().any(|(name, _)| names.contains(name))
    }

    fn value(&self, names: &[&str]) -> Option<&'a str> {
        let mut options = self.options.iter();
        options.rfind(|(name, _)| names.contains(name))?.1
    }

    fn operand(&self, index: usize) -> Option<&'a str> {
        *self.operands.get(index)?
    }

    fn paths_from(&self, index: usize) -> Vec<ImagePath> {
        let operands = self.operands.iter().skip(index);
        operands.filter_map(|operand| path(*operand)).collect()
    }
}

impl Preparation {
    /// Conditions are not evaluated, so every line counts.
    pub fn read(&mut self, script: &str) {
        for line in shell::lines(script) {
            let Some((program, arguments)) = line.arguments.split_first() else {
                continue;
            };
            match program.text.rsplit('/').next().unwrap_or_default() {
                name @ ("adduser" | "useradd" | "addgroup" | "groupadd") => {
                    self.read_account(name, &Call::new(arguments, ACCOUNT_OPTIONS));
                }
                "ucf" => {
                    let call = Call::new(arguments, UCF_OPTIONS);
                    let copy = path(call.operand(0)).zip(path(call.operand(1)));
                    self.copies.extend(copy);
                }
                name => self.read_file_command(name, &Call::new(arguments, FILE_OPTIONS)),
            }
        }
    }

    fn read_account(&mut self, program: &str, call: &Call<'_>) {
        self.adds_accounts = true;
        let Some(name) = account(call.operand(0)) else {
            return;
        };
        let is_system = call.has(&["--system", "-r"]);
        if call.operands.len() > 1 {
            let group = account(call.operand(1));
            self.members.extend(group.map(|group| (name, group)));
        } else if program.contains("group") || (call.has(&["--group"]) && !is_system) {
            self.groups.push(name);
        } else if is_system {
            self.read_user(name, program, call);
        }
    }

    fn read_user(&mut self, name: String, program: &str, call: &Call<'_>) {
        let group = account(call.value(&["--ingroup", "--gid", "-g"]));
        let others = call.value(&["--groups", "-G"]).unwrap_or_default();
        let others = others.split(',').filter_map(|group| account(Some(group)));
        for group in group.into_iter().chain(others) {
            self.members.push((name.clone(), group));
        }
        let home = path(call.value(&["--home", "--home-dir", "-d"]));
        let home = home.filter(|home| !home.as_str().contains(':'));
        let creates_home = call.has(&["--create-home", "-m"])
            || (program == "adduser" && !call.has(&["--no-create-home"]));
        if let Some(home) = home.clone().filter(|_| creates_home) {
            self.directories.push(home.clone());
            let access = Access {
                owner: Some(name.clone()),
                ..Access::default()
            };
            self.change(vec![home], access, false);
        }
        self.users.push((name, home));
    }

    fn read_file_command(&mut self, program: &str, call: &Call<'_>) {
        let mut access = Access::default();
        let paths = match program {
            "chown" => {
                let both = call.operand(0).unwrap_or_default();
                let (owner, group) = both.split_once(':').unzip();
                (access.owner, access.group) = (account(owner.or(Some(both))), account(group));
                call.paths_from(1)
            }
            "chgrp" => {
                access.group = account(call.operand(0));
                call.paths_from(1)
            }
            "chmod" => {
                access.mode = mode(call.operand(0));
                call.paths_from(1)
            }
            "dpkg-statoverride" if call.has(&["--add"]) => {
                (access.owner, access.group) = (account(call.operand(0)), account(call.operand(1)));
                access.mode = mode(call.operand(2));
                call.paths_from(3)
            }
            "cp" | "install" | "mkdir" | "touch" => {
                access.owner = account(call.value(&["--owner", "-o"]));
                access.group = account(call.value(&["--group", "-g"]));
                access.mode = mode(call.value(&["--mode", "-m"]));
                let makes_directories =
                    program == "mkdir" || (program == "install" && call.has(&["-d"]));
                if makes_directories {
                    self.directories.extend(call.paths_from(0));
                }
                call.paths_from(usize::from(!makes_directories && program != "touch"))
            }
            _ => return,
        };
        self.change(paths, access, call.has(&["--recursive", "-R"]));
    }

    fn change(&mut self, paths: Vec<ImagePath>, access: Access, is_recursive: bool) {
        for path in paths {
            self.written.insert(path.clone());
            self.changes.push(AccessChange {
                path,
                is_recursive,
                access: access.clone(),
            });
        }
    }
}

fn account(text: Option<&str>) -> Option<String> {
    text.filter(|name| Access::is_account_name(name))
        .map(str::to_owned)
}

fn mode(text: Option<&str>) -> Option<Mode> {
    u32::from_str_radix(text?, 8).ok().map(Mode::new)
}

fn path(text: Option<&str>) -> Option<ImagePath> {
    let is_path = |text: &&str| text.starts_with('/') && !text.contains(char::is_control);
    text.filter(is_path)?.parse().ok()
}
