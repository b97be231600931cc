//! A session that a front end is about to show.

use goalgate::session::{AgentSession, SessionBuilder, SessionError};

use super::Summary;

pub struct Shown {
    pub session: AgentSession,
    /// How it stood when it was opened.
    pub summary: Summary,
    /// Shown before anything else.
    pub greeting: Option<&'static str>,
}

impl Shown {
    pub fn start(builder: SessionBuilder) -> Result<Self, SessionError> {
        let mut summary = Summary::default();
        let session = builder.start_replaying(|event| summary.apply(event))?;
        summary.settle();
        summary.goal.clone_from(&session.opening.goal);
        Ok(Self { session, summary, greeting: None })
    }
}
