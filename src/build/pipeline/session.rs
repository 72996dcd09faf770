//! What the stages of one command share.

use crate::image::store::Store;
use crate::remote::net::Fetcher;
use crate::remote::registry;
use crate::support::progress::Progress;

#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub store: &'a Store,
    pub fetcher: &'a Fetcher<'a>,
    pub registry: &'a registry::Client<'a>,
    pub shared_cache: Option<&'a registry::Cache<'a>>,
    pub progress: &'a dyn Progress,
}
