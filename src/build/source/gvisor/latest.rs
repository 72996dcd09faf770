//! gVisor's signed apt index, which resolves `latest` and tells of newer releases.

use std::sync::Arc;

use url::Url;

use crate::build::apt::{DateChecks, Keyring, Repository};
use crate::build::lock::{Pin, PinnedFile};
use crate::build::source::{SourceContext, apt};
use crate::recipe::GvisorSource;
use crate::remote::net;
use crate::support::error::{Context, Result, error};

const REPOSITORY: &str = "https://storage.googleapis.com/gvisor/releases";
const PACKAGE: &str = "runsc";
const KEY: &str = "https://gvisor.dev/archive.key";
const FINGERPRINT: &str = "6F1DF85E3A71C24918E727D56FC6D554E32BD943";

/// The releases that the index has. Upstream's has only the newest, and a mirror's may have more.
pub fn releases(source: &GvisorSource, context: SourceContext<'_>) -> Result<Vec<String>> {
    apt::client(context).versions(&repository(source, context)?, PACKAGE)
}

/// Pins the package that the index signs: the signature does not cover the release's archives.
pub fn resolve(source: &GvisorSource, context: SourceContext<'_>) -> Result<Pin> {
    let root = Url::parse(REPOSITORY)?;
    let selected = apt::client(context).newest(&repository(source, context)?, PACKAGE)?;
    let version = Some(selected.package.version.clone());
    let file = PinnedFile {
        address: net::append(&root, &selected.path).into(),
        package: None,
        ..apt::pinned(selected)
    };
    Ok(Pin {
        image: None,
        version,
        files: vec![file],
    })
}

fn repository(source: &GvisorSource, context: SourceContext<'_>) -> Result<Repository> {
    let keyring = match &source.keyring {
        Some(file) => Keyring::read(&file.resolved).at(&file.at)?,
        None => upstream_key(context)?,
    };
    Ok(Repository {
        addresses: vec![Url::parse(REPOSITORY)?.into()],
        suite: "release".to_owned(),
        components: vec!["main".to_owned()],
        keys: Arc::new(move || Ok(keyring.clone())),
        dates: DateChecks::ALL,
        marked_trusted: false,
    })
}

fn upstream_key(context: SourceContext<'_>) -> Result<Keyring> {
    let hint = "check any mirror of that address, or name the key to trust in `keyring`";
    let bytes = context
        .fetcher
        .get(&Url::parse(KEY)?.into(), Keyring::MAX_BYTES)
        .context(|| "cannot get gVisor's signing key")?;
    let keyring = Keyring::parse(&bytes)
        .unwrap_or_default()
        .only(&[FINGERPRINT]);
    if keyring.is_empty() {
        Err(
            error!("{KEY} does not hold gVisor's key, whose fingerprint is {FINGERPRINT}")
                .hint(hint),
        )
    } else {
        Ok(keyring)
    }
}
