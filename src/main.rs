//! The `goalgate` command and its front ends. They are outside the library, so they can use only its public API.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod cli;

mod headless;
mod signals;
mod tui;
mod view;

#[cfg(test)]
mod testing;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::main()
}
