//! A temporary directory with its own cache, in which the binary runs.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

/// The binary under test, which Cargo builds one directory above the test binary.
pub fn nodegraft() -> &'static str {
    static PATH: std::sync::LazyLock<PathBuf> = std::sync::LazyLock::new(|| {
        let test_binary = std::env::current_exe().unwrap();
        test_binary.ancestors().nth(2).unwrap().join("nodegraft")
    });
    PATH.to_str().unwrap()
}
/// What a recipe named `demo` starts with.
pub const HEAD: &str = "schema: 1\nname: demo\narch: amd64\nbase: {distro: any}\n";

pub struct Project {
    directory: tempfile::TempDir,
}

impl Default for Project {
    fn default() -> Self {
        Self::new()
    }
}

impl Project {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { directory }
    }

    pub fn root(&self) -> &Path {
        self.directory.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a file, and the directories above it.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    pub fn write_executable(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        self.write(name, bytes);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    pub fn chmod(&self, name: &str, mode: u32) -> &Self {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
        self
    }

    pub fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o777
    }

    /// Replaces text that a file is known to hold.
    #[track_caller]
    pub fn replace(&self, name: &str, old: &str, new: &str) -> &Self {
        let text = self.text(name);
        assert_contains(&text, &[old]);
        self.write(name, text.replace(old, new))
    }

    pub fn symlink(&self, name: &str, target: &str) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, path).unwrap();
        self
    }

    /// Writes `demo.yaml`: [`HEAD`], then `rest`.
    pub fn recipe(&self, rest: &str) -> &Self {
        self.write("demo.yaml", format!("{HEAD}{rest}\n"))
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&self.bytes(name)).unwrap()
    }

    /// The digest of every file below a directory.
    pub fn digests(&self, directory: &str) -> BTreeMap<String, String> {
        let mut digests = BTreeMap::new();
        let mut directories = vec![self.path(directory)];
        while let Some(next) = directories.pop() {
            for path in fs::read_dir(next)
                .unwrap()
                .map(|entry| entry.unwrap().path())
            {
                if path.is_dir() {
                    directories.push(path);
                } else {
                    let name = path
                        .strip_prefix(self.path(directory))
                        .unwrap()
                        .display()
                        .to_string();
                    digests.insert(name, super::sha256(fs::read(path).unwrap()));
                }
            }
        }
        digests
    }

    /// The binary, to be run here with the cache in `cache/` and nothing of the caller's environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(nodegraft());
        command
            .args(arguments)
            .current_dir(self.root())
            .stdin(Stdio::null())
            .env_clear();
        command
            .env("HOME", self.root())
            .env("NODEGRAFT_CACHE_DIR", self.path("cache"));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// Runs `build demo.yaml` with further arguments.
    pub fn build(&self, arguments: &[&str]) -> Run {
        self.run(&[&["build", "demo.yaml"], arguments].concat())
    }

    /// The files of the sysext that [`Project::build`] made.
    pub fn image(&self) -> super::Image {
        super::Image::read(&self.path("output/demo/amd64/demo.raw"))
    }
}

/// A finished process.
#[derive(Debug)]
#[must_use]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A process that ended as expected.
#[derive(Debug)]
pub struct Ended {
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output();
        output
            .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"))
            .into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ended {
        let Self { stdout, stderr, .. } = self;
        assert_eq!(
            self.code,
            Some(code),
            "\n--- stdout\n{stdout}\n--- stderr\n{stderr}"
        );
        Ended { stdout, stderr }
    }

    #[track_caller]
    pub fn succeeds(self) -> Ended {
        self.exits(0)
    }

    /// Exit 1, with each of `words` on stderr.
    #[track_caller]
    pub fn fails(self, words: &[&str]) -> Ended {
        self.exits(1).says(words)
    }
}

impl Ended {
    /// Each of `words` is on stderr.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        assert_contains(&self.stderr, words);
        self
    }

    /// Each of `words` is on stdout.
    #[track_caller]
    pub fn prints(self, words: &[&str]) -> Self {
        assert_contains(&self.stdout, words);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

#[track_caller]
pub fn assert_contains(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is not in:\n{text}");
    }
}
