//! One suite of one repository: where it is, and what to hold it to.

use std::sync::Arc;

use super::Keyring;
use crate::remote::net::{self, Request};
use crate::support::error::Result;

#[derive(Clone)]
pub struct Repository {
    /// Places with the same content, to try in order.
    pub addresses: Vec<Request>,
    /// Ends in `/` for a flat repository.
    pub suite: String,
    pub components: Vec<String>,
    /// Called only to verify an index, so that a locked build needs no key.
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

    pub(super) fn has_addresses_of(&self, other: &Self) -> bool {
        fn plain(address: &Request) -> &str {
            address.url.as_str().trim_end_matches('/')
        }
        (self.addresses.iter().map(plain)).eq(other.addresses.iter().map(plain))
    }

    /// The path of a file that lies beside the suite's `Release`.
    pub(super) fn in_suite(&self, name: &str) -> String {
        match self.is_flat() {
            true => format!("{}{name}", self.suite),
            false => format!("dists/{}/{name}", self.suite),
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

    /// For messages.
    pub fn describe(&self) -> String {
        let addresses = self.addresses.iter().take(1);
        let address: String = addresses
            .map(|it| net::public(&it.url).to_string())
            .collect();
        format!("{address} {}", self.suite)
    }
}

/// The request for a file of the repository at `address`.
pub fn below(address: &Request, path: &str) -> Request {
    Request {
        url: net::append(&address.url, &path.replace('%', "%25")),
        proxy: address.proxy.clone(),
    }
}
