//! What the command line says about the network.

use std::path::PathBuf;
use std::time::Duration;

use super::{GithubToken, Mirror};

#[derive(Clone, Debug)]
pub struct Settings {
    pub mirrors: Vec<Mirror>,
    /// No socket is opened. Directories still serve as mirrors.
    pub offline: bool,
    /// How long a server may stay silent.
    pub timeout: Duration,
    /// PEM files of CAs to trust beside the system's.
    pub ca_files: Vec<PathBuf>,
    /// Registries are spoken to without TLS.
    pub plain_http: bool,
    pub github_token: Option<GithubToken>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mirrors: Vec::new(),
            offline: false,
            timeout: Duration::from_secs(20),
            ca_files: Vec::new(),
            plain_http: false,
            github_token: None,
        }
    }
}
