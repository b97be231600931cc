//! Another agent as the worker or the evaluator, driven by version 1 of the Agent Client Protocol.
//!
//! [`Connection`](connection::Connection) is the process and its messages, [`DrivenAgent`] takes the worker's turns,
//! and [`FreshSession`] gives a verdict where no model is configured.

mod call;
mod connection;
mod judge;
mod saved;
mod turn;
mod worker;

pub use judge::FreshSession;
pub use saved::SavedAgent;
pub use worker::DrivenAgent;
