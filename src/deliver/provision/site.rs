//! Where a published directory is served, and what nodes need to trust it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use url::Url;
use x509_cert::Certificate;
use x509_cert::der::pem::LineEnding;
use x509_cert::der::{Decode, EncodePem};

use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Error, Result, error};
use crate::support::{disk, text};

pub struct Site {
    pub url: BaseUrl,
    /// The PEM certificates of a private CA.
    pub ca: Option<String>,
    pub updates: UpdatePolicy,
    /// The reference of the overlay image that goes with this version.
    pub image: Option<String>,
    /// The digests of the files that the site has already, by name.
    pub served: BTreeMap<String, Sha256>,
    /// Each image's instructions for containerd's schema 2, if it has any.
    pub instructions: BTreeMap<Arch, String>,
}

/// Whether nodes follow the site for updates, and what vouches for those.
pub enum UpdatePolicy {
    Off,
    /// Nothing but the server's TLS certificate vouches for an update.
    Unsigned,
    /// This OpenPGP public key signs the site's sums.
    Signed(Vec<u8>),
}

impl UpdatePolicy {
    pub fn definition(&self) -> Option<UpdateDefinition> {
        match self {
            Self::Off => None,
            Self::Unsigned => Some(UpdateDefinition::Unverified),
            Self::Signed(_) => Some(UpdateDefinition::Verified),
        }
    }
}

/// What a definition for `systemd-sysupdate` says of signatures.
#[derive(Clone, Copy, PartialEq)]
pub enum UpdateDefinition {
    Verified,
    Unverified,
}

/// The address of a directory, which ends in `/` and holds no credential.
#[derive(Clone)]
pub struct BaseUrl(Url);

impl BaseUrl {
    pub fn is_s3(&self) -> bool {
        self.0.scheme() == "s3"
    }

    pub fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub fn is_plain_http(&self) -> bool {
        self.0.scheme() == "http"
    }

    /// Returns the address of a published file.
    pub fn file(&self, name: &str) -> String {
        if self.is_s3() {
            return format!("{self}{name}");
        }
        // Over HTTP, object stores take a `+` for a space.
        format!("{self}{}", name.replace('+', "%2B"))
    }
}

/// No message repeats the text, which may hold a password.
impl FromStr for BaseUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const FORM: &str = "write `https://HOST/PATH` or `s3://BUCKET/PATH`";
        const OPEN: &str = "every node's user data would show it: serve the directory without a login, or from `s3://` with the nodes' own role";
        const LITERAL: &str =
            "write the address itself: nothing expands a variable in it, here or on a node";
        if text.contains(['{', '}', '<', '>', '`']) || text.contains("$(") {
            return Err(error!("it holds a placeholder").hint(LITERAL));
        }
        let mut url = Url::parse(text).hint(FORM)?;
        if !["https", "http", "s3"].contains(&url.scheme()) || !url.has_host() {
            return Err(error!("nodes cannot fetch from an address of this kind").hint(FORM));
        }
        if url.password().is_some() || !url.username().is_empty() {
            return Err(error!("it holds a user name or a password").hint(OPEN));
        }
        // After three slashes, as an empty variable leaves them, the parser takes the path for the host.
        if text.contains(":///") || url.domain().is_some_and(|domain| !is_host_name(domain)) {
            return Err(error!("its host is not a valid name").hint(LITERAL));
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(
                error!("it has a `?` or `#`, after which no file name can follow").hint(FORM),
            );
        }
        // Ignition would decode an escape in a key, and the AWS CLI would not.
        if url.scheme() == "s3" && url.as_str().contains('%') {
            return Err(error!("its path has a character that must be escaped")
                .hint("keep the key prefix to letters, digits and `-_./`"));
        }
        let path = format!("{}/", url.path().trim_end_matches('/'));
        url.set_path(&path);
        Ok(Self(url))
    }
}

fn is_host_name(domain: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let mut labels = domain.strip_suffix('.').unwrap_or(domain).split('.');
    labels.all(|label| !label.is_empty() && label.chars().all(is_allowed))
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Returns the certificates in a PEM or DER file, as PEM. A key in the same file is left behind.
pub fn read_certificates(path: &Path) -> Result<String> {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;
    let read = || {
        let bytes = text::read_limited(disk::open(path)?, 1 << 20)?;
        if let Ok(certificate) = Certificate::from_der(&bytes) {
            return Ok(certificate.to_pem(LineEnding::LF)?);
        }
        let mut pem = String::new();
        for der in CertificateDer::pem_slice_iter(text::decode(&bytes)?.as_bytes()) {
            let der = der.map_err(|_| error!("a PEM block in it is damaged"))?;
            pem += &Certificate::from_der(&der)?.to_pem(LineEnding::LF)?;
        }
        if pem.is_empty() {
            return Err(error!("it holds no certificate"));
        }
        Ok(pem)
    };
    read()
        .context(|| format!("cannot use {} as a CA", path.display()))
        .hint("give the CA's certificate, as PEM or DER")
}
