//! The only bridge between a session and a front end: [`Command`] goes in, and [`Event`] comes out.

mod command;
mod event;
pub mod lead_in;
mod outcome;
mod work;

pub use command::{Answer, Command, SLASH_COMMANDS};
pub use event::{Activity, Event, Format, Origin, Question, ToolOutput, subject_of};
pub use outcome::Outcome;
pub use work::{PlanView, Stage, TaskView, Todo};

pub use crate::goal::{Round, Status};
