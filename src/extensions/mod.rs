//! The lead's mechanisms. Each joins a session as an [`Extension`](crate::agent::Extension).

pub mod hooks;
pub mod knowledge;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod schedule;
pub mod team;
#[cfg(feature = "workflows")]
pub mod workflow;
