//! The dashboard. State and its updates (`app`, `update`) are apart from drawing (`panes`) and from I/O
//! (`dashboard`, `terminal`), so tests drive the real thing without a terminal.

mod app;
mod asking;
mod board;
mod burst;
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

pub use board::{Picked, board};
pub use dashboard::{Next, Stay, dashboard};
pub use keys::Keymap;
pub use menu::is_own_command;
pub use setup::{SetUp, set_up};

#[cfg(test)]
mod tests;
