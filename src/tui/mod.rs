//! The dashboard. State and its updates (`app`, `update`) are apart from drawing (`panes`) and from I/O
//! (`dashboard`, `terminal`), so tests and benchmarks drive the real thing without a terminal.

mod app;
mod asking;
mod board;
mod dashboard;
mod input;
mod keys;
mod menu;
mod panes;
mod render;
mod setup;
mod terminal;
mod theme;
mod transcript;
mod update;

pub use app::{App, Place};
pub(crate) use board::{Picked, board};
pub(crate) use dashboard::{Stay, dashboard};
pub use keys::Keymap;
pub(crate) use setup::{SetUp, set_up};

#[cfg(test)]
mod tests;
