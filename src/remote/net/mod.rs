//! Downloads from HTTP servers and from mirror directories. Only verified bytes enter the store.
//!
//! It offers the [`Fetcher`], the forms of an address that may be shown, and the retries and transfers
//! that the registry client shares.

mod address;
mod fetcher;
mod github;
pub mod http;
mod settings;
mod tls;
mod token;
pub mod transfer;

pub use address::{
    Mirror, append, decoded_path, is_loopback, is_open_to_tampering, public, public_text,
    refuse_downgrade, without_login, without_named_secrets,
};
pub use fetcher::{CONNECTIONS, Expected, Fetcher, Proxy, Request};
pub use github::ApiForm;
pub use settings::Settings;
pub use token::{GITHUB_API, GithubToken};
