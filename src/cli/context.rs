//! The options that every command takes, and what they set up.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::console::{Console, Verbosity};
use crate::build::pipeline::Session;
use crate::build::project::Project;
use crate::extension::manifest::to_pretty_json;
use crate::image::store::{Limits, Store};
use crate::remote::net::{self, Fetcher, Mirror};
use crate::remote::registry::{self, Reference};
use crate::support::error::{Context as _, Error, Result, error};
use crate::support::progress::Progress;

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// Where verified downloads are kept [default: ~/.cache/nodegraft]
    #[arg(
        long,
        global = true,
        value_name = "DIR",
        env = "NODEGRAFT_CACHE_DIR",
        hide_env_values = true
    )]
    cache_dir: Option<PathBuf>,

    /// A registry's repository that keeps verified downloads for many machines
    #[arg(long, global = true, value_name = "REF", env = "NODEGRAFT_CACHE_REGISTRY", hide_env_values = true, value_parser = parse_argument::<Reference>)]
    cache_registry: Option<Reference>,

    /// Fetch addresses that start with FROM from TO, an address or a directory; repeatable
    #[arg(long, global = true, value_name = "FROM=TO", value_parser = MirrorParser)]
    mirror: Vec<Mirror>,

    /// Trust this CA beside the system's; repeatable
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Vec<PathBuf>,

    /// Speak to registries without TLS
    #[arg(long, global = true)]
    plain_http: bool,

    /// How many threads compute at once [default: one for each core]
    #[arg(long, short, global = true, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// How long a server may stay silent
    #[arg(long, global = true, value_name = "SECONDS", default_value = "20")]
    timeout: NonZeroU64,

    /// How much one source may unpack to, such as 32GiB
    #[arg(long, global = true, value_name = "SIZE", default_value = "16GiB", value_parser = parse_size)]
    max_unpacked: u64,

    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,

    /// Show no progress
    #[arg(long, short, global = true, conflicts_with = "verbose")]
    quiet: bool,

    /// Show each step
    #[arg(long, short, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

/// Unlike clap's own parsers, it does not repeat a bad value, which may hold a password.
#[derive(Clone)]
struct MirrorParser;

impl clap::builder::TypedValueParser for MirrorParser {
    type Value = Mirror;

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Mirror, clap::Error> {
        value.to_string_lossy().parse().map_err(|error| {
            let kind = clap::error::ErrorKind::ValueValidation;
            command
                .clone()
                .error(kind, format!("invalid value for '--mirror': {error}"))
        })
    }
}

/// Adapts one of our types to clap, hint included.
pub fn parse_argument<T: std::str::FromStr<Err = Error>>(text: &str) -> Result<T, String> {
    text.parse()
        .map_err(|error: Error| match &error.report().hint {
            Some(hint) => format!("{error}; {hint}"),
            None => error.to_string(),
        })
}

/// Bytes, or a number of K, M, G or T, each 1024 times the one before.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let lower = text.to_ascii_lowercase();
    let unit = lower.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = lower[..lower.len() - unit.len()].parse::<u64>().ok();
    let unit = unit.trim().trim_end_matches('b').trim_end_matches('i');
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|known| *known == unit);
    number
        .zip(power)
        .and_then(|(number, power)| number.checked_mul(1 << (10 * power)))
        .ok_or("write a whole number with a unit, such as 500MiB or 32GiB")
}

/// What a command runs with.
pub struct Context {
    options: Options,
    project: Option<Project>,
    console: Console,
    has_printed: Cell<bool>,
}

impl Context {
    pub fn new(options: Options) -> Self {
        let verbosity = match (options.quiet, options.verbose) {
            (true, _) => Verbosity::Quiet,
            (false, 0) => Verbosity::Normal,
            (false, _) => Verbosity::Verbose,
        };
        Self {
            options,
            project: None,
            console: Console::new(verbosity),
            has_printed: Cell::new(false),
        }
    }

    /// Reads `nodegraft.toml`, if there is one in the working directory or above it.
    pub fn find_project(&mut self) -> Result<()> {
        self.project = Project::find(Path::new("."))?;
        if let Some(project) = &self.project {
            let note = format!("using {}", project.file.display());
            self.console.detail(&note);
        }
        Ok(())
    }

    pub fn project(&self) -> Option<&Project> {
        self.project.as_ref()
    }

    /// Messages and progress, which go to stderr.
    pub fn progress(&self) -> &dyn Progress {
        &self.console
    }

    pub fn is_verbose(&self) -> bool {
        self.options.verbose > 0
    }

    pub fn start_threads(&self) -> Result<()> {
        // The umask is read while no other thread can create a file.
        crate::support::disk::masked(0);
        let Some(jobs) = self.options.jobs else {
            return Ok(());
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs.get().min(256));
        pool.build_global().context(|| "cannot start threads")
    }

    pub fn open_store(&self) -> Result<Store> {
        let variable = |name| {
            std::env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let directory = self
            .options
            .cache_dir
            .clone()
            .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("nodegraft")))
            .or_else(|| Some(std::env::home_dir()?.join(".cache/nodegraft")))
            .ok_or_else(|| {
                error!("there is no home directory for the cache")
                    .hint("name one with `--cache-dir`")
            })?;
        Store::open(&directory, self.limits())
    }

    /// Runs `work` with the cache and a fetcher.
    pub fn with_session<T>(
        &self,
        offline: bool,
        work: impl FnOnce(Session<'_>) -> Result<T>,
    ) -> Result<T> {
        self.with_store(&self.open_store()?, offline, work)
    }

    /// Like [`Context::with_session`], for work that can do without the cache where there is none.
    pub fn with_light_session<T>(&self, work: impl FnOnce(Session<'_>) -> Result<T>) -> Result<T> {
        if let Ok(store) = self.open_store() {
            return self.with_store(&store, false, work);
        }
        let directory = tempfile::tempdir().context(|| "cannot create a temporary directory")?;
        self.with_store(&Store::open(directory.path(), self.limits())?, false, work)
    }

    fn with_store<T>(
        &self,
        store: &Store,
        offline: bool,
        work: impl FnOnce(Session<'_>) -> Result<T>,
    ) -> Result<T> {
        let progress = self.progress();
        let fetcher = &Fetcher::new(self.net_settings(offline), store, progress);
        let registry = &registry::Client::new(fetcher, store, progress);
        let repository = self.options.cache_registry.clone().filter(|_| !offline);
        let shared_cache = repository.map(|repository| registry::Cache::new(registry, repository));
        work(Session {
            store,
            fetcher,
            registry,
            shared_cache: shared_cache.as_ref(),
            progress,
        })
    }

    fn limits(&self) -> Limits {
        Limits {
            unpacked_bytes: self.options.max_unpacked,
            ..Limits::default()
        }
    }

    pub fn net_settings(&self, offline: bool) -> net::Settings {
        let flags = &self.options.mirror;
        let of_project = self.project.iter().flat_map(|project| &project.mirrors);
        let not_overridden = of_project.filter(|own| !flags.iter().any(|flag| flag.covers(own)));
        net::Settings {
            mirrors: not_overridden.chain(flags).cloned().collect(),
            offline,
            ca_files: self.options.ca_file.clone(),
            plain_http: self.options.plain_http,
            github_token: net::GithubToken::from_environment(flags),
            timeout: Duration::from_secs(self.options.timeout.get().min(86_400)),
        }
    }

    /// Prints a command's result: `value` with `--json`, and otherwise what `text` gives.
    pub fn result(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.options.json {
            self.print(&to_pretty_json(value)?)
        } else {
            self.print(text().as_bytes())
        }
    }

    /// Prints a result for each output. In JSON, those of a set are listed under `outputs`.
    pub fn results<T: Serialize>(
        &self,
        is_set: bool,
        values: &[T],
        text: impl Fn(&T) -> String,
    ) -> Result<()> {
        match values {
            [value] if !is_set => self.result(value, || text(value)),
            _ => self.result(&serde_json::json!({"outputs": values}), || {
                Vec::from_iter(values.iter().map(text)).join("\n")
            }),
        }
    }

    /// Writes to stdout. A reader that has gone away, such as `head`, is no failure.
    pub fn print(&self, bytes: &[u8]) -> Result<()> {
        self.has_printed.set(true);
        let mut stdout = io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.context(|| "cannot write to standard output"),
        }
    }

    /// With `--json`, stdout gets the error too, unless it has a result already.
    pub fn report_failure(&self, error: &Error) {
        self.console.fail(error);
        if self.options.json && !self.has_printed.get() {
            // The failure is on stderr already.
            let _ = self.result(&serde_json::json!({"error": error}), String::new);
        }
    }
}
