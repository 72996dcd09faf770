//! One suite of one repository: where it is, and what it is verified against.

use std::sync::Arc;

use crate::remote::net::{self, Request};
use crate::remote::sign::Keyring;
use crate::support::error::Result;

/// Debian's moving names for its releases.
pub const ALIASES: [&str; 6] = [
    "oldoldstable",
    "oldstable",
    "stable",
    "testing",
    "unstable",
    "sid",
];

/// Splits a suite into its release and its pocket, such as `trixie` and `-security`.
pub fn split_suite(suite: &str) -> (&str, &str) {
    suite.split_at(suite.find(['-', '/']).unwrap_or(suite.len()))
}

pub fn is_alias(suite: &str) -> bool {
    ALIASES.contains(&split_suite(suite).0)
}

#[derive(Clone)]
pub struct Repository {
    /// Places with the same content, to try in order.
    pub addresses: Vec<Request>,
    /// The suite of a flat repository ends in `/`.
    pub suite: String,
    pub components: Vec<String>,
    /// The keys are read only to verify an index, so that a locked build needs no key.
    pub keys: Arc<dyn Fn() -> Result<Keyring> + Send + Sync>,
    pub dates: DateChecks,
    /// Its source list says `trusted=yes`, which is not honoured.
    pub marked_trusted: bool,
}

/// apt's `Check-Date` and `Check-Valid-Until`. Without the first, neither is made.
#[derive(Clone, Copy, Debug)]
pub struct DateChecks {
    pub date: bool,
    pub valid_until: bool,
}

impl DateChecks {
    pub const ALL: Self = Self {
        date: true,
        valid_until: true,
    };
}

impl Repository {
    pub fn is_flat(&self) -> bool {
        self.suite.ends_with('/')
    }

    /// Whether a package that the lock takes from `suite` may have come from here.
    pub fn may_serve(&self, suite: &str) -> bool {
        let has_same_pocket = split_suite(&self.suite).1 == split_suite(suite).1;
        self.suite == suite || (is_alias(&self.suite) && has_same_pocket)
    }

    pub(super) fn has_addresses_of(&self, other: &Self) -> bool {
        fn plain(address: &Request) -> &str {
            address.url.as_str().trim_end_matches('/')
        }
        self.addresses
            .iter()
            .map(plain)
            .eq(other.addresses.iter().map(plain))
    }

    /// The path of a file that lies beside the suite's `Release`.
    pub(super) fn in_suite(&self, name: &str) -> String {
        if self.is_flat() {
            format!("{}{name}", self.suite)
        } else {
            format!("dists/{}/{name}", self.suite)
        }
    }

    /// The places to try for a package's file.
    pub fn requests(&self, path: &str) -> Vec<Request> {
        let mut requests = Vec::new();
        for address in &self.addresses {
            let plain = below(address, path);
            // Object stores read a `+` as a space.
            let escaped = path.contains('+').then(|| {
                let mut escaped = plain.clone();
                escaped.url.set_path(&plain.url.path().replace('+', "%2B"));
                escaped
            });
            requests.extend([plain].into_iter().chain(escaped));
        }
        requests
    }

    /// The first address and the suite, with no credential.
    pub fn describe(&self) -> String {
        let addresses = self.addresses.iter().take(1);
        let address: String = addresses
            .map(|address| net::public(&address.url).to_string())
            .collect();
        format!("{address} {}", self.suite)
    }
}

/// The request for a file of the repository at `address`.
pub fn below(address: &Request, path: &str) -> Request {
    Request {
        url: net::append(&address.url, &path.replace('%', "%25")),
        ..address.clone()
    }
}
