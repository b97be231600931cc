//! The Anthropic Messages wire format.

mod reply;
mod request;

pub use reply::read;
pub use request::{Body, cache_mark};
