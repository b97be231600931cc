//! What the front ends share: the fold of a session's events, and the report that is made from it.

mod report;
mod shown;
mod stored;
mod summary;

pub use report::{Report, ReportFile};
pub use shown::Shown;
pub use stored::StoredView;
pub use summary::{GoalProgress, State, Summary, helper_of, switched};
