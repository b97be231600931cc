//! The only bridge between a session and a front end: [`Command`] goes in, and [`Event`] comes out.

mod command;
mod event;
pub(crate) mod lead_in;
mod outcome;
mod summary;
mod work;

pub(crate) use command::SLASH_COMMANDS;
pub use command::{Answer, Command};
pub(crate) use event::subject_of;
pub use event::{Activity, Event, Format, Origin, Question, ToolOutput};
pub use outcome::{Outcome, Round, Status};
pub(crate) use summary::{GoalProgress, State, Summary, helper_of};
pub use work::{PlanView, Stage, TaskView, Todo};
