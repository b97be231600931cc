//! The user's yes to a round that is in doubt.

use std::time::SystemTime;

use super::{Gate, GateError, News, RoundResult, record::Review, round::moved_since};
use crate::{
    goal::{Basis, Decision, Round, Status},
    text,
};

impl Gate {
    /// Ends a goal that is paused for review as achieved, if its files are still those that were checked.
    pub async fn accept(&self) -> Result<RoundResult, GateError> {
        let goal = self.active().filter(|goal| goal.awaits_review).ok_or(GateError::NothingToAccept)?;
        let tracker = self.tracker_of(&goal);
        let review = tracker.record.read(|record| record.review.clone());
        let Review { round, snapshot, restless } = review.ok_or(GateError::NothingToAccept)?;
        let has_snapshot = snapshot.is_some();
        let moved = match moved_since(&tracker, snapshot, SystemTime::UNIX_EPOCH).await? {
            None if has_snapshot => return Err(GateError::NoSnapshots("the files can't be compared".into())),
            moved => moved.unwrap_or_default(),
        };
        let moved: Vec<_> =
            moved.into_iter().map(|file| file.change.path).filter(|path| !restless.contains(path)).collect();
        if !moved.is_empty() {
            return Err(GateError::ChangedSinceReview(text::list(&moved, 5)));
        }
        let reason = "the checks pass, and you accepted the change".to_owned();
        self.controller.accept(reason.clone()).ok_or(GateError::NothingToAccept)?;
        let round = Round { status: Status::Achieved, reason: reason.clone(), basis: Some(Basis::Accepted), ..round };
        let notes = round.assurance(&self.work.lock().denied);
        self.host.hear(News::Round(round));
        Ok(self.published(RoundResult { decision: Decision::Achieved(reason), notes }))
    }
}
