//! The rounds of a goal with a number: a change that gains is kept, and any other is taken back.

use std::{collections::BTreeSet, fs, path::Path, time::SystemTime};

use serde::{Deserialize, Serialize};

use super::{
    Attribution, Gate, GateError, News, Submission, Tracker, baseline::learn_from_baseline, measure::Measurer,
    tracker::TrackedFiles,
};
use crate::{
    goal::{
        Attempt, EvaluatorError, Facts, Fate, Finding, GoalState, Metric, OpenRound, Round, Scores, Verdict,
        disqualification,
    },
    model::{Role, text_of},
    text,
    workspace::{Difference, Purpose, change_time, file_time_now},
};

const LONGEST_IDEA: usize = 200;

/// What the gate remembers of them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempts {
    pub scores: Scores,
    /// What those were measured with, and whether by its wall time.
    measured_by: Option<(Metric, bool)>,
    pub best_round: Option<Round>,
    /// The versions of files that are known to be the worker's, since a switch of the tree hides who wrote one.
    workers: BTreeSet<String>,
    /// When the run that is going began. After a kill, what has changed since is taken for the worker's.
    run_began: Option<SystemTime>,
}

fn version_of(file: &Difference) -> String {
    text::digest(format!("{:?}{:?}", file.path, file.after))
}

/// How the tree differs from the best round's: the worker's changes, and the user's own.
fn changes_since_best(files: &mut TrackedFiles) -> Result<(Vec<Difference>, Vec<Difference>), GateError> {
    let (record, work, attribution) = (files.record.clone(), files.work.clone(), files.attribution);
    let best = record.read(|record| record.attempts.scores.best().map_or(0, |best| best.round));
    let snapshots = files.snapshots()?;
    let now = snapshots.take()?;
    let changes = snapshots.store.differences(&snapshots.round(best)?, &now)?;
    // A removal leaves its time on a folder.
    let written = |path: &Path| {
        snapshots.locate(path).ancestors().find_map(|path| change_time(&fs::symlink_metadata(path).ok()?))
    };
    Ok(record.change(|record| {
        let known = &mut record.attempts.workers;
        let is_workers = |file: &Difference| {
            attribution == Attribution::AllWorker
                || known.contains(&version_of(file))
                || written(&file.path).is_none_or(|time| work.was_at_work(time))
        };
        let (workers, users): (Vec<_>, _) = changes.into_iter().partition(is_workers);
        *known = workers.iter().map(version_of).collect();
        (workers, users)
    }))
}

impl Gate {
    /// The last goal's attempts, if it has a number.
    pub fn scores(&self) -> Option<Scores> {
        let goal = self.goal().filter(|goal| goal.terms.metric.is_some())?;
        Some(self.tracker_of(&goal).record.read(|record| record.attempts.scores.clone()))
    }

    /// Call it before the worker acts. Measures the baseline, unless that has been done with these terms.
    pub(crate) async fn prepare_attempt(&self) -> Result<(), GateError> {
        let Some(goal) = self.active() else { return Ok(()) };
        let Some(metric) = &goal.terms.metric else { return Ok(()) };
        let tracker = self.tracker_of(&goal);
        let wanted = Some((metric.clone(), goal.terms.timed));
        if tracker.record.read(|record| record.attempts.measured_by != wanted) {
            tracker.ready().await?;
            let began = SystemTime::now();
            let baseline = Measurer { gate: self, tracker: &tracker, metric, terms: &goal.terms }.baseline().await?;
            if !self.work.lock().has_begun {
                let learn = move |files: &mut TrackedFiles| {
                    learn_from_baseline(files, began);
                    Ok(())
                };
                tracker.with(learn).await?;
            }
            tracker.record.change(|record| {
                record.attempts.scores.add(baseline.clone());
                (record.attempts.measured_by, record.attempts.best_round) = (wanted, None);
            });
            self.host.hear(News::Score(baseline));
        }
        if tracker.record.read(|record| record.attempts.run_began.is_none()) {
            tracker.record.change(|record| record.attempts.run_began = Some(file_time_now()));
        }
        Ok(())
    }

    /// For a session that is reopened.
    pub(super) fn note_killed_attempt(&self) {
        let goal = self.active().filter(|goal| goal.terms.metric.is_some());
        let began = goal.and_then(|goal| self.tracker_of(&goal).record.read(|record| record.attempts.run_began));
        if let Some(began) = began {
            self.work.add_spell(began);
        }
    }

    /// Call it before anything switches the tree.
    pub(super) async fn note_authors(&self, tracker: &Tracker) -> Result<(), GateError> {
        tracker.with(changes_since_best).await.map(drop)
    }

    /// Measures a round that is fit for it, and asks the evaluator about a gain.
    pub(super) async fn try_attempt(
        &self,
        round: &OpenRound,
        number: u32,
        facts: &mut Facts,
        submission: Submission<'_>,
    ) -> Result<(Attempt, Verdict), EvaluatorError> {
        let goal = self.goal().unwrap_or_default();
        let (tracker, scores) = (self.tracker_of(&goal), self.scores().unwrap_or_default());
        let said = submission.conversation.last().filter(|message| message.role == Role::Assistant);
        let idea = said.map_or(String::new(), |message| text::brief(&text_of(&message.content), LONGEST_IDEA));
        let mut attempt = Attempt { round: number, idea, ..Attempt::default() };
        let fault = match disqualification(&goal, facts) {
            None => match self.measure_attempt(&goal, &tracker, &scores, &mut attempt).await {
                Ok(fault) => fault,
                Err(GateError::NoScore(why)) => Some(why),
                Err(error) => return Err(EvaluatorError(error.to_string())),
            },
            fault => fault,
        };
        let (verdict, why) = match fault {
            Some(why) => (Verdict::not_met(&why), Some(why)),
            None => {
                facts.scores = Some(scores.facts(&attempt, &goal.terms));
                let verdict = self.ask(round, facts, submission).await?;
                let why = (verdict.finding != Finding::Met)
                    .then(|| format!("the evaluator says no. {}", text::brief(&verdict.reason, 400)));
                (verdict, why)
            }
        };
        if let Some(why) = why {
            (attempt.fate, attempt.why) = (Fate::Rejected, why);
        }
        Ok((attempt, verdict))
    }

    /// Returns why it is no gain, if it isn't.
    async fn measure_attempt(
        &self,
        goal: &GoalState,
        tracker: &Tracker,
        scores: &Scores,
        attempt: &mut Attempt,
    ) -> Result<Option<String>, GateError> {
        let Some((metric, best)) = goal.terms.metric.as_ref().zip(scores.best()) else {
            return Err(GateError::NoScore("the baseline was never measured".into()));
        };
        let (mut changed, users) = tracker.with(changes_since_best).await?;
        changed.extend(users);
        let is_unchanged = tracker
            .record
            .read(|record| changed.iter().all(|file| record.outputs.excuses(&file.path.to_string_lossy())));
        let has_met_target = scores.meets_target(best.score, &goal.terms);
        if is_unchanged {
            (attempt.score, attempt.runs) = (best.score, best.runs.clone());
            return Ok((!has_met_target).then(|| "no file has changed".into()));
        }
        let fault = Measurer { gate: self, tracker, metric, terms: &goal.terms }.compare(attempt, scores).await?;
        // Once the number is good enough, the rest of the condition needn't gain as well.
        Ok(fault.filter(|_| !(has_met_target && scores.meets_target(attempt.score, &goal.terms))))
    }

    /// Puts the worker's changes back as the best round had them.
    pub(super) async fn take_back(&self, tracker: &Tracker) -> Result<(), GateError> {
        let _as_the_workers = self.work.command_running();
        let switch = |files: &mut TrackedFiles| {
            let (workers, users) = changes_since_best(files)?;
            let mut spared: Vec<_> = users.iter().map(|file| file.change().path).collect();
            let record = files.record.clone();
            record.read(|record| spared.retain(|path| !record.outputs.excuses(path)));
            if !workers.is_empty() {
                let snapshots = files.snapshots()?;
                let now = snapshots.take()?;
                let best = snapshots.store.write(Some(&now), workers.iter().map(Difference::undoing))?;
                spared.extend(snapshots.plan_switch(now, best, Purpose::Tidy)?.finish()?);
                files.absorb_outputs();
            }
            Ok((!workers.is_empty(), spared))
        };
        let (were_any, spared) = tracker.with(switch).await?;
        if were_any && !spared.is_empty() {
            self.notice(format!("Your own edits stay as they are: {}", text::list(&spared, 5)));
        }
        tracker.compare_protected(|_| Ok(())).await
    }

    /// For a goal with a number that ends between rounds: work in hand is kept as a round, and taken back.
    pub async fn return_to_best(&self) -> Result<(), GateError> {
        let Some(goal) = self.goal().filter(|_| self.scores().is_some_and(|scores| scores.best().is_some())) else {
            return Ok(());
        };
        let tracker = self.tracker_of(&goal);
        let (workers, _) = tracker.with(changes_since_best).await?;
        if tracker.record.read(|record| workers.iter().all(|file| record.outputs.excuses(&file.path.to_string_lossy())))
        {
            return Ok(());
        }
        let number = self.next_round_number(&tracker).await?;
        tracker.with(move |files| files.record_round(number)).await?;
        self.work.lock().record_round(number);
        self.take_back(&tracker).await?;
        self.notice(format!(
            "Work that wasn't kept is taken back. /diff {number} shows it, and /rewind {number} restores it."
        ));
        Ok(())
    }

    /// A run has ended in good order, so the times of the worker's calls are on disk.
    pub(super) async fn end_attempts(&self) {
        if let Some(goal) = self.goal().filter(|goal| goal.terms.metric.is_some()) {
            let tracker = self.tracker_of(&goal);
            let _ = self.note_authors(&tracker).await;
            tracker.record.change(|record| record.attempts.run_began = None);
        }
    }
}
