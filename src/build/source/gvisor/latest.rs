//! Resolves `latest` through gVisor's signed apt index.

use std::sync::Arc;

use url::Url;

use crate::build::apt::{DateChecks, Keyring, Repository};
use crate::build::lock::{Pin, PinnedFile};
use crate::build::source::{SourceContext, apt};
use crate::recipe::GvisorSource;
use crate::remote::net;
use crate::support::error::{Context, Result, error};

const REPOSITORY: &str = "https://storage.googleapis.com/gvisor/releases";
const KEY: &str = "https://gvisor.dev/archive.key";
const FINGERPRINT: &str = "6F1DF85E3A71C24918E727D56FC6D554E32BD943";

/// Pins the package that the index signs: the signature does not cover the release's archives.
pub fn resolve(source: &GvisorSource, context: SourceContext<'_>) -> Result<Pin> {
    let keyring = match &source.keyring {
        Some(file) => Keyring::read(&file.resolved).at(&file.at)?,
        None => upstream_key(context)?,
    };
    let root = Url::parse(REPOSITORY)?;
    let repository = Repository {
        addresses: vec![root.clone().into()],
        suite: "release".to_owned(),
        components: vec!["main".to_owned()],
        keys: Arc::new(move || Ok(keyring.clone())),
        dates: DateChecks::ALL,
        marked_trusted: false,
    };
    let selected = apt::client(context).newest(&repository, "runsc")?;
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
