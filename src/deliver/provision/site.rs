//! Where a published folder is served, and what nodes need to trust it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use url::Url;
use x509_cert::Certificate;
use x509_cert::der::pem::LineEnding;
use x509_cert::der::{Decode, EncodePem};

use crate::support::arch::Arch;
use crate::support::error::{Context, Error, Result, error};
use crate::support::{disk, text};

pub struct Site {
    pub url: BaseUrl,
    /// PEM certificates of a private CA.
    pub ca: Option<String>,
    /// The OpenPGP public key that signs the folder's sums.
    pub keyring: Option<Vec<u8>>,
    /// The reference of the container image that goes with this version.
    pub image: Option<String>,
    /// The installers that the folder has already. Nodes' user data names their digests, so they stay.
    pub installers: BTreeMap<Arch, Vec<u8>>,
    /// Each image's instructions for containerd's schema 2, if it has any.
    pub instructions: BTreeMap<Arch, String>,
}

/// The address of a folder, which ends in `/` and holds no credential.
pub struct BaseUrl(Url);

impl BaseUrl {
    pub fn is_s3(&self) -> bool {
        self.0.scheme() == "s3"
    }

    pub fn is_plain_http(&self) -> bool {
        self.0.scheme() == "http"
    }

    /// The address of a published file.
    pub fn file(&self, name: &str) -> String {
        match self.is_s3() {
            true => format!("{self}{name}"),
            // Object stores take a `+` for a space.
            false => format!("{self}{}", name.replace('+', "%2B")),
        }
    }
}

/// No message repeats the text, which may hold a password.
impl FromStr for BaseUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const FORM: &str = "write `https://HOST/PATH` or `s3://BUCKET/PATH`";
        const OPEN: &str = "every node's user data would show it: serve the folder without a login, or from `s3://` with the nodes' own role";
        let mut url = Url::parse(text).hint(FORM)?;
        if !["https", "http", "s3"].contains(&url.scheme()) || !url.has_host() {
            return Err(error!("nodes cannot fetch from an address of this kind").hint(FORM));
        }
        if url.password().is_some() || !url.username().is_empty() {
            return Err(error!("it holds a user name or a password").hint(OPEN));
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

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The certificates in a PEM or DER file, as PEM. A key in the same file is left behind.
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
        match pem.is_empty() {
            true => Err(error!("it holds no certificate")),
            false => Ok(pem),
        }
    };
    read()
        .context(|| format!("cannot use {} as a CA", path.display()))
        .hint("give the CA's certificate, as PEM or DER")
}
