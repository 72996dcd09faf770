//! The architectures that images are built for.

use std::fmt;
use std::str::FromStr;

use crate::support::error::{Error, Result, error};
use crate::support::text::serde_as_text;

/// Shown by the name that Go, OCI, Kubernetes and Debian share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    /// The architecture that nodegraft runs on.
    pub fn host() -> Result<Self> {
        std::env::consts::ARCH.parse()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// As `uname -m` prints it.
    pub fn kernel_name(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// As systemd's `ARCHITECTURE` and `%a` spell it.
    pub fn systemd_name(self) -> &'static str {
        match self {
            Self::Amd64 => "x86-64",
            Self::Arm64 => "arm64",
        }
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        match lower.strip_prefix("linux/").unwrap_or(&lower) {
            "amd64" | "amd64/v1" | "x86_64" | "x86-64" | "x64" => Ok(Self::Amd64),
            "arm64" | "arm64/v8" | "aarch64" | "armv8" => Ok(Self::Arm64),
            _ => Err(
                error!("nodegraft does not build for the architecture `{text}`")
                    .hint("use `amd64` or `arm64`"),
            ),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

serde_as_text!(Arch);
