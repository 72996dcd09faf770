//! The list of a repository's tags.

use reqwest::Method;
use serde::Deserialize;

use super::repository::Repository;
use super::wire::{self, Call};
use crate::remote::net::http::next_page;
use crate::support::error::{Context, Result, error};

const MOST_PAGES: usize = 1000;
/// Some registries send every tag at once, and a repository may have 100,000.
const PAGE_LIMIT: u64 = 32 << 20;

#[derive(Deserialize)]
struct TagList {
    /// Some registries write `null` for an empty list.
    tags: Option<Vec<String>>,
}

impl Repository<'_> {
    pub fn tags(&self) -> Result<Vec<String>> {
        let mut url = self.endpoint().join("tags/list");
        url.set_query(Some("n=1000"));
        let mut tags = Vec::new();
        for _ in 0..MOST_PAGES {
            let call = Call::new(Method::GET, url);
            let (bytes, next) = self.retrying(|| {
                let response = self.attempt(&call)?;
                let next = next_page(&response);
                Ok((wire::read(response, PAGE_LIMIT)?, next))
            })?;
            let list: TagList =
                serde_json::from_slice(&bytes).context(|| "the list of tags is malformed")?;
            tags.extend(list.tags.unwrap_or_default());
            match next {
                Some(next) if next != call.url => url = next,
                _ => return Ok(tags),
            }
        }
        Err(error!("the list of tags has more than {MOST_PAGES} pages"))
    }
}
