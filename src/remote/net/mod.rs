//! Downloads from HTTP servers and from mirror directories. Only verified bytes enter the store.
//!
//! It offers the [`Fetcher`], the forms of an address that may be shown, and the retries and transfers
//! that the registry client shares.

mod address;
mod fetcher;
pub mod http;
mod settings;
mod tls;
pub mod transfer;

pub use address::{
    Mirror, append, decoded_path, is_loopback, is_open_to_tampering, public, public_text,
    refuse_downgrade, without_login, without_named_secrets,
};
pub use fetcher::{CONNECTIONS, Expected, Fetcher, Proxy, Request};
pub use settings::Settings;
