//! One round on work that is already done, by anyone.

use std::{collections::BTreeSet, fs, path::PathBuf, time::SystemTime};

use super::{Gate, GateError, News, RoundResult, Submission, Tracker, ValidatedGoal, tracker::TrackedFiles};
use crate::{
    disk,
    goal::{Goal, GoalState, condition},
    workspace::{Base, Edit, Purpose, SnapshotId, change_time, is_lock_file},
};

impl Gate {
    /// Holds one round, with the merge base of `HEAD` and `base` as round 0, and leaves the files as they were.
    pub async fn verify(&self, goal: Goal, base: &str) -> Result<RoundResult, GateError> {
        self.recover().await?;
        let (root, reference) = (self.root().to_owned(), base.to_owned());
        let base = disk::blocking(move || Ok(Base::find(&root, &reference))).await?.map_err(GateError::BadBase)?;
        let ValidatedGoal(goal, mut candidates) = self.validate(goal)?;
        candidates.trust_bare_tools();
        let goal = self.set(ValidatedGoal(goal, candidates));
        let _kept = GoalFolder(self.goals.join(&goal.id));
        self.adopt_checks(|_| {}).await;
        self.require_a_judge()?;
        let tracker = self.tracker_of(&goal);
        let found = tracker.with(move |files| begin_at(files, &base)).await?;

        let written_at_base = self.take_baseline_at_base(&tracker).await?;
        self.require_a_judge()?;
        let began = SystemTime::now();
        let result = self.hold_round(Submission { is_final: true, ..Submission::default() }).await;
        tracker.with(move |files| put_back(files, &found, &written_at_base, began)).await?;
        Ok(result)
    }

    fn require_a_judge(&self) -> Result<(), GateError> {
        let GoalState { condition, terms, .. } = self.goal().unwrap_or_default();
        match (self.controller.has_evaluator(), terms.checks.is_empty()) {
            (false, true) => Err(GateError::NeedsEvaluator("no check was named or found")),
            (false, false) if !condition::asks_only_for_checks(&condition, &terms.checks) => {
                Err(GateError::NeedsEvaluator("the condition asks for more than that checks pass"))
            }
            _ => Ok(()),
        }
    }

    /// Returns the files that it wrote.
    async fn take_baseline_at_base(&self, tracker: &Tracker) -> Result<BTreeSet<PathBuf>, GateError> {
        let goal = self.goal().unwrap_or_default();
        let checks = if goal.terms.no_baseline { Vec::new() } else { self.checks_for_baseline(&goal) };
        let protects = !goal.terms.protect.is_empty();
        if checks.is_empty() && !protects {
            return Ok(BTreeSet::new());
        }
        self.host.hear(News::TakingBaseline);
        let before = tracker.with(|files| Ok(files.snapshots()?.take()?)).await?;
        let to_base = |files: &mut TrackedFiles, _: &SnapshotId| Ok(files.snapshots()?.round(0)?);
        let at_base = async {
            let protected = tracker.begin_protection_again(self.goals.join(&goal.id)).await;
            self.run_baseline(&goal, &checks, tracker).await;
            protected
        };
        let protected = self.on_other_tree(tracker, to_base, at_base).await??;
        tracker
            .with(move |files| {
                files.protect_as(protected);
                let after = files.snapshots()?.take()?;
                let written = files.snapshots()?.store.changes(&before, &after)?;
                files
                    .record
                    .change(|record| record.outputs.learn(&files.root, written.iter().map(|file| file.path.clone())));
                Ok(written.into_iter().map(|file| file.path.into()).collect())
            })
            .await
    }
}

/// Makes the base round 0, and returns the tree as it was found.
fn begin_at(files: &mut TrackedFiles, base: &Base) -> Result<SnapshotId, GateError> {
    files.record.change(|record| record.head = Some(base.commit.clone()));
    let snapshots = files.snapshots()?;
    let found = snapshots.take()?;
    let start = base.snapshot(snapshots, &found)?;
    snapshots.keep(0, &start)?;
    Ok(found)
}

/// Undoes what the checks wrote. A file that only one of their runs saw change may be the user's edit, and stays.
fn put_back(
    files: &mut TrackedFiles,
    found: &SnapshotId,
    written_at_base: &BTreeSet<PathBuf>,
    round_began: SystemTime,
) -> Result<(), GateError> {
    let snapshots = files.snapshots()?;
    let now = snapshots.take()?;
    let mut written = snapshots.store.differences(found, &now)?;
    written.retain(|file| {
        let written_at = fs::symlink_metadata(snapshots.locate(&file.path)).ok().and_then(|file| change_time(&file));
        is_lock_file(&file.path) || (written_at_base.contains(&file.path) && written_at >= Some(round_began))
    });
    if !written.is_empty() {
        let edits = written
            .iter()
            .map(|file| file.before.as_ref().map_or(Edit::Remove(&file.path), |was| Edit::Put(&file.path, was)));
        let clean = snapshots.store.write(Some(&now), edits)?;
        snapshots.plan_switch(now, clean, Purpose::Tidy)?.finish()?;
    }
    Ok(())
}

/// Nothing is kept of a verification.
struct GoalFolder(PathBuf);

impl Drop for GoalFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
