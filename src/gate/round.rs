//! One round: gather the evidence, ask the evaluator, and make sure that a yes is about the tree as it now is.

use std::time::SystemTime;

use super::{
    Gate, GateError, News, epoch_ms,
    tracker::{RoundDiff, Tracker},
};
use crate::{
    disk,
    goal::{Decision, EvaluatorError, Facts, GoalState, OpenRound, Round, Status, Verdict, changed_tests, decide},
    model::Message,
    text,
    workspace::{Author, SnapshotId, next_file_time},
};

const FILES_IN_A_ROUND: usize = 100;
/// File times come from a coarse clock, which can lag ours by this much.
const CLOCK_SLACK_MS: u64 = 10;

/// What the worker hands in.
#[derive(Clone, Copy, Default)]
pub struct Submission<'a> {
    /// Its conversation, for the evaluator to read.
    pub conversation: &'a [Message],
    /// Its todos and tasks that aren't done.
    pub open_work: &'a [String],
}

/// How a round came out.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RoundResult {
    /// What happens next.
    pub decision: Decision,
    /// For an achieved goal, what that rests on: the `[gate]` lines.
    pub notes: Vec<String>,
}

struct Evidence {
    number: u32,
    facts: Facts,
    /// The tree that the checks ran on.
    snapshot: Option<SnapshotId>,
    checks_ended: SystemTime,
    still_changing: Vec<String>,
}

type Judged = (Evidence, Result<Verdict, EvaluatorError>);

impl From<GateError> for Decision {
    fn from(error: GateError) -> Self {
        Self::Error(error.to_string())
    }
}

impl Gate {
    /// Decides whether the worker may stop, and applies that to the goal.
    pub async fn hold_round(&self, submission: Submission<'_>) -> RoundResult {
        if self.active().is_some() {
            self.adopt_checks(|_| {}).await;
        }
        let round = match self.controller.open_round() {
            Ok(round) => round,
            Err(decision) => return self.published(RoundResult { decision, notes: Vec::new() }),
        };
        match self.judge(&round, submission).await {
            Ok(judged) => self.conclude(&round, judged),
            Err(decision) => {
                self.pause();
                RoundResult { decision, notes: Vec::new() }
            }
        }
    }

    /// A service, or the user, may change the tree while the evaluator thinks. The round is then held again. If the
    /// tree still won't keep still, the checks get the last word.
    async fn judge(&self, round: &OpenRound, submission: Submission<'_>) -> Result<Judged, Decision> {
        let goal = &round.goal;
        let tracker = self.tracker_of(goal);
        let at_least = self.work.lock().last_round + 1;
        let number = tracker.with(move |files| Ok(files.next_number(at_least))).await?;
        let mut is_first_try = true;
        loop {
            let evidence = self.gather(goal, &tracker, number, submission).await?;
            self.host.hear(News::Evaluating);
            let on_spent = |spent| self.host.hear(News::Spent(spent));
            let verdict = self.controller.ask(round, submission.conversation, &evidence.facts, on_spent).await;
            let is_yes = |verdict| matches!(decide(goal, &evidence.facts, verdict), Decision::Achieved(_));
            if !verdict.as_ref().is_ok_and(is_yes) {
                return Ok((evidence, verdict));
            }
            match moved_since(&tracker, &evidence).await? {
                Some(moved) if moved.is_empty() => return Ok((evidence, verdict)),
                Some(moved) if is_first_try => {
                    self.notice(format!("Checking again, since these changed meanwhile: {}", text::list(&moved, 5)));
                    is_first_try = false;
                }
                moved => {
                    let last_word = self.gather(goal, &tracker, number, submission).await?;
                    return Ok((Evidence { still_changing: moved.unwrap_or_default(), ..last_word }, verdict));
                }
            }
        }
    }

    async fn gather(
        &self,
        goal: &GoalState,
        tracker: &Tracker,
        number: u32,
        submission: Submission<'_>,
    ) -> Result<Evidence, Decision> {
        self.host.hear(News::Checking);
        let mut protected_changed = protected_before_checks(tracker).await?;
        let diff = self.take_snapshot(goal, tracker, number).await?;
        let checks_began = SystemTime::now();
        let checks = self.run_checks(&goal.terms).await?;
        let mut checks_ended = SystemTime::UNIX_EPOCH;
        if !checks.is_empty() {
            protected_changed.extend(self.protected_after_checks(tracker, checks_began).await?);
            protected_changed.sort();
            protected_changed.dedup();
            if checks.iter().all(|check| check.passed()) {
                checks_ended = disk::blocking(|| Ok(next_file_time())).await.map_err(GateError::Io)?;
            }
        }

        let mut commands = self.work.lock().commands.clone();
        if let Some((diff, last)) = diff.as_ref().zip(commands.last_ended_ms()) {
            let changed = epoch_ms(diff.newest_change);
            // The last command isn't made stale by what it wrote itself.
            let was_before_it_ended = changed <= last;
            commands.files_changed_at(if was_before_it_ended { last.min(changed + CLOCK_SLACK_MS) } else { changed });
        }
        let mut facts = Facts {
            checks,
            protected_changed: Some(protected_changed),
            never_run: self.state.lock().candidates.never_run(self.root()),
            commands,
            open_work: submission.open_work.to_vec(),
            ..Facts::default()
        };
        let snapshot = diff.map(|diff| {
            facts.files = Some(diff.files);
            facts.files_unchanged = diff.is_unchanged;
            facts.test_diff = self.executor.secrets.mask(&diff.test_diff).into_owned();
            diff.snapshot
        });
        Ok(Evidence { number, facts, snapshot, checks_ended, still_changing: Vec::new() })
    }

    async fn take_snapshot(
        &self,
        goal: &GoalState,
        tracker: &Tracker,
        number: u32,
    ) -> Result<Option<RoundDiff>, GateError> {
        let has_checks = !goal.terms.checks.is_empty();
        let diff = tracker.with(move |files| {
            let diff = files.record(number);
            if has_checks && let Ok(snapshots) = files.snapshots() {
                snapshots.expire_build_caches();
            }
            Ok(diff)
        });
        let diff = diff.await?;
        self.wait_for_round_0(tracker).await;
        Ok(diff)
    }

    /// Any write counts: the code under test could swap a file for the length of the checks, and put it back.
    async fn protected_after_checks(&self, tracker: &Tracker, began: SystemTime) -> Result<Vec<String>, GateError> {
        let (changed, written) = tracker
            .compare_protected(move |protected| {
                Ok((protected.changed_by(Author::Worker), protected.written_since(began)))
            })
            .await?;
        if !written.is_empty() {
            self.notice(format!(
                "Protected files were written while the checks ran: {}. \
                 If a check is meant to write them, set the goal again with --protect '!PATH' added.",
                text::list(&written, 5)
            ));
        }
        Ok([changed, written].concat())
    }

    /// Nothing here waits, so a round is recorded whole or not at all.
    fn conclude(&self, open: &OpenRound, (evidence, verdict): Judged) -> RoundResult {
        let Evidence { number, facts, snapshot, mut still_changing, .. } = evidence;
        let decision = self.controller.close_round(open, &facts, verdict);
        let Some((status, reason)) = decision.ending() else { return RoundResult { decision, notes: Vec::new() } };
        // At a limit, the round still has a reason of its own.
        let judged = self.controller.status().filter(|now| now.iterations > open.goal.iterations);
        let reason = judged.map_or(reason.to_owned(), |now| now.reason);
        let mut files = facts.files.unwrap_or_default();
        let tests_changed = changed_tests(&files).take(FILES_IN_A_ROUND).map(str::to_owned).collect();
        let file_count = files.len();
        files.truncate(FILES_IN_A_ROUND);
        still_changing.truncate(FILES_IN_A_ROUND);
        let snapshot = snapshot.map(|id| id.to_string());
        let round = Round {
            number,
            status,
            reason,
            checks: facts.checks,
            files,
            file_count,
            tests_changed,
            snapshot,
            still_changing,
        };
        let notes = if status == Status::Achieved { round.assurance(&self.work.lock().denied) } else { Vec::new() };
        self.work.lock().record_round(number);
        self.host.hear(News::Round(round));
        self.published(RoundResult { decision, notes })
    }
}

/// Those that the worker has changed. One that the user has changed pauses the goal.
async fn protected_before_checks(tracker: &Tracker) -> Result<Vec<String>, Decision> {
    let (users, workers) = tracker
        .compare_protected(|protected| Ok((protected.ask_about_users_changes()?, protected.changed_by(Author::Worker))))
        .await?;
    if users.is_empty() {
        return Ok(workers);
    }
    Err(Decision::Paused(format!(
        "protected files changed while no command was running: {}. \
         If that was you, /goal resume keeps your version; if not, put them back first",
        text::list(&users, 5)
    )))
}

/// The files that have changed since the evidence was gathered; `None` if there are no snapshots to tell by.
async fn moved_since(tracker: &Tracker, evidence: &Evidence) -> Result<Option<Vec<String>>, GateError> {
    let Some(checked) = evidence.snapshot.clone() else { return Ok(None) };
    let checks_ended = evidence.checks_ended;
    let Ok(mut moved) = tracker.with(move |files| files.moved_since(&checked, checks_ended)).await else {
        return Ok(None);
    };
    // A protected file may be one that snapshots leave out.
    let protected =
        tracker.compare_protected(|protected| Ok([Author::Worker, Author::User].map(|by| protected.changed_by(by))));
    moved.extend(protected.await?.concat());
    moved.sort();
    moved.dedup();
    Ok(Some(moved))
}
