//! A terminal coding agent that works until an independent gate finds the goal met.
//!
//! - [`gate`] is the gate alone: it runs the checks and watches the files, for any worker.
//! - [`goal`] is the decision alone, for a harness that gathers its own evidence.
//! - [`session`] is the whole agent without a screen, driven through [`protocol`].
//! - [`model`], [`config`], [`exec`], [`workspace`] and [`text`] hold what those need.
//!
//! The `goalgate` command, with its dashboard, is built on this API alone.

#![warn(missing_docs)]
#![cfg_attr(
    not(all(feature = "mcp", feature = "workflows")),
    allow(dead_code, unused, reason = "a part that is left out uses it")
)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

// Each group imports only from those below it, which a test holds.
pub mod session;

mod extensions;

mod permission;
mod tools;

mod acp;
mod agent;

pub mod protocol;
mod store;

pub mod gate;

pub mod goal;

pub mod exec;
mod shell;
pub mod workspace;

pub mod config;
pub mod model;

mod disk;
#[cfg(test)]
mod testing;
pub mod text;
