//! The `X` of a command: an output folder, a `.raw` file or a registry reference.

use std::path::Path;

use super::Context;
use crate::audit::{Subject, Target};
use crate::error::Result;
use crate::sign::PublicKey;

pub fn open(x: &Path, _with_layers: bool, cli: &Context) -> Result<Subject> {
    whole(x, cli)?.open()
}

/// With a key, refuses what that key did not sign.
pub fn open_checked(x: &Path, key: Option<&PublicKey>, cli: &Context) -> Result<Subject> {
    match key {
        Some(key) => whole(x, cli)?.open_signed(key),
        None => open(x, false, cli),
    }
}

pub fn whole(x: &Path, _cli: &Context) -> Result<Target> {
    Target::local(x)
}
