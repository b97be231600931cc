//! The only bridge between a session and a front end: [`Command`] goes in, and [`Event`] comes out.

mod command;
mod event;
pub mod lead_in;
mod outcome;
mod work;

pub use command::{Answer, Command, GOAL_OPTIONS, SLASH_COMMANDS};
pub(crate) use command::{goal_help, nearest_goal_word};
pub use event::{Activity, Event, Format, Origin, Question, ToolOutput, subject_of};
pub use outcome::Outcome;
pub use work::{PlanView, Stage, TaskView, Todo};

pub use crate::goal::{Round, Status};
