//! A terminal coding agent that works until an independent gate finds the goal met.
//!
//! - [`goal`] is the gate alone, for another harness to use.
//! - [`session`] is the whole agent without a screen, driven through [`protocol`].
//! - [`model`] and [`config`] hold what those two need.

#![warn(missing_docs)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

// Each module imports only from those listed after it.
mod cli;

mod headless;
mod tui;

mod report;
mod signals;

pub mod session;

mod extensions;

mod permission;
mod tools;

mod agent;

mod store;

pub mod protocol;

pub mod goal;

pub mod exec;
mod shell;
mod workspace;

pub mod model;

pub mod config;

mod disk;

mod text;

#[doc(hidden)]
pub use cli::main;
