//! How a stored session stands, read from its log.

use goalgate::{
    protocol::Event,
    session::{LogReader, SessionDir, StoreError},
};

use super::Summary;

pub struct StoredView {
    pub log: LogReader,
    pub summary: Summary,
    /// Whether a process has the session open.
    pub is_live: bool,
}

impl StoredView {
    pub fn read(session: &SessionDir) -> Result<Self, StoreError> {
        let mut view = Self { log: LogReader::open(session)?, summary: Summary::default(), is_live: false };
        view.refresh(session)?;
        Ok(view)
    }

    /// Takes in what has been written since the last look.
    pub fn refresh(&mut self, session: &SessionDir) -> Result<(), StoreError> {
        self.log.catch_up(|event| {
            self.summary.apply(event);
            // An earlier process may have been killed with a question open.
            if matches!(event, Event::Result(_)) {
                self.summary.questions.clear();
            }
        })?;
        self.is_live = session.is_live();
        if !self.is_live {
            self.summary.settle();
        }
        Ok(())
    }

    /// What the session is about: its goal, or else how it began.
    pub fn title(&self) -> &str {
        self.summary.goal.as_ref().map_or(self.log.first_words(), |goal| &goal.condition)
    }
}
