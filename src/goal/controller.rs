//! Holds the goal, and applies each decision to it.

use std::{
    mem,
    path::Path,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    Decision, Evaluator, EvaluatorError, Facts, Fate, Goal, GoalState, Limit, Part, Phase, Spend, Status, Terms,
    Verdict,
    condition::{self, Candidate, Form},
    decide,
    decision::{needs_review, objection},
    options::time_value,
};
use crate::{
    model::{Charge, Message, Wait, catalog::Prices},
    shell::Script,
    text,
};

/// How things stand when the worker wants to stop.
#[derive(Clone, Copy)]
pub enum Turn<'a> {
    /// Background work is running, or its result hasn't reached the worker.
    BackgroundWork,
    /// Nothing is outstanding.
    Finished {
        /// The worker's history.
        conversation: &'a [Message],
        /// What the host saw for itself.
        facts: &'a Facts,
    },
}

/// Whose model call it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spender {
    /// The worker, or an agent that it started.
    Worker,
    /// The evaluator.
    Evaluator,
}

/// A model call, once it has been counted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Spent {
    /// The model and its tokens.
    pub charge: Charge,
    /// US dollars, if the model's price is known.
    pub cost: Option<f64>,
    /// What the active goal has now spent in all.
    pub total: Option<Spend>,
}

/// A round that has begun. Its verdict counts only if the user leaves the goal alone until it is closed.
pub(crate) struct OpenRound {
    epoch: u64,
    pub goal: GoalState,
}

/// The goal of one conversation. It can be shared: a goal may be cleared while its evaluation is in flight.
pub struct GoalController {
    /// With none, the checks alone decide.
    evaluator: Option<Box<dyn Evaluator>>,
    block_cap: u32,
    prices: Prices,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    goal: Option<GoalState>,
    /// When the running clock was last read.
    clock: Option<Instant>,
    /// Counts what the user has done to the goal, so that a verdict from before can be dropped.
    epoch: u64,
    /// Counts every change that a `goal_status` event should report.
    revision: u64,
    blocks: u32,
    /// Set when a server has asked for a wait that the time budget doesn't cover.
    outlasted: Option<Limit>,
    /// Its checks' exit codes and its parts, to tell whether the next round differs.
    last_round: Option<(Vec<i32>, Vec<Part>)>,
}

impl Inner {
    /// The goal, with its clock brought up to date.
    fn goal(&mut self) -> Option<&mut GoalState> {
        let goal = self.goal.as_mut()?;
        if let Some(clock) = &mut self.clock {
            let passed = mem::replace(clock, Instant::now()).elapsed().as_secs_f64();
            goal.duration += passed;
            goal.spent.seconds += passed;
        }
        goal.blocks = self.blocks;
        Some(goal)
    }

    fn active(&mut self) -> Option<&mut GoalState> {
        self.goal().filter(|goal| goal.phase.is_active())
    }

    fn spent_budget(&mut self) -> Option<Limit> {
        self.active()?.spent_budget().or(self.outlasted.clone())
    }

    /// The decision for a round whose goal the user has changed meanwhile.
    fn overtaken(&mut self, round: &OpenRound) -> Option<Decision> {
        let kept = self.active().map(|_| Decision::Paused("the goal changed while it was being judged".into()));
        (self.epoch != round.epoch).then(|| kept.unwrap_or(Decision::Allow))
    }

    /// Gives the active goal a decision's reason, and the phase that follows from it.
    fn follow(&mut self, decision: &Decision) {
        let Some(((status, reason), goal)) = decision.ending().zip(self.active()) else { return };
        reason.clone_into(&mut goal.reason);
        self.enter(match status {
            Status::Achieved => Phase::Achieved,
            Status::Failed => Phase::Failed,
            Status::Block => return,
            _ => Phase::Paused,
        });
    }

    /// Moves an active goal to `phase`.
    fn enter(&mut self, phase: Phase) -> Option<GoalState> {
        let goal = self.active()?;
        let changed = mem::replace(&mut goal.phase, phase) != phase;
        goal.awaits_review &= phase == Phase::Paused;
        let goal = goal.clone();
        self.clock = (phase == Phase::Working).then(Instant::now);
        self.revision += u64::from(changed);
        self.epoch += u64::from(changed);
        Some(goal)
    }
}

impl GoalController {
    /// A controller with no goal, which allows `block_cap` consecutive blocks unless a goal sets its own cap.
    pub fn new(evaluator: impl Evaluator + 'static, block_cap: u32) -> Self {
        Self { evaluator: Some(Box::new(evaluator)), ..Self::without_evaluator(block_cap) }
    }

    pub(crate) fn without_evaluator(block_cap: u32) -> Self {
        Self { evaluator: None, block_cap, prices: Prices::default(), inner: Mutex::default() }
    }

    pub(crate) fn has_evaluator(&self) -> bool {
        self.evaluator.is_some()
    }

    pub(crate) fn with_prices(self, prices: Prices) -> Self {
        Self { prices, ..self }
    }

    /// Sets the goal, replacing any other, and starts its clock. A command that the condition gives in backticks and
    /// says must pass is among the returned goal's checks, which are yours to run.
    pub fn set_goal(&self, mut goal: Goal) -> GoalState {
        let is_check = |found: &Candidate| {
            let is_script = Script::parse(&found.command).first_word().is_some_and(|word| word.contains('/'));
            found.form == Form::Quoted && (is_script || found.is_runnable(Path::new(".")))
        };
        let named =
            condition::candidates(&goal.condition).into_iter().filter(|found| found.place.is_none()).filter(is_check);
        goal.terms.amend(Terms::of_checks(named.map(|found| found.command)));
        self.set_exactly(goal)
    }

    /// For the gate, which decides for itself which of the condition's commands are checks.
    pub(crate) fn set_exactly(&self, Goal { condition, terms }: Goal) -> GoalState {
        let id = format!("{:08x}", fastrand::u32(..));
        let block_cap = terms.rounds.unwrap_or(self.block_cap);
        let goal = GoalState { id, condition, block_cap, terms, ..GoalState::default() };
        self.replace(Some(goal.clone()));
        goal
    }

    /// Gives the last goal a new condition and terms, and sets it working. Its spend and its other budgets stay.
    pub(crate) fn edit(&self, Goal { condition, terms }: Goal) -> Option<GoalState> {
        let old = self.latest()?;
        let terms = terms.with_budgets_of(&old.terms);
        let goal = GoalState {
            condition,
            phase: Phase::Working,
            block_cap: terms.rounds.unwrap_or(self.block_cap),
            terms,
            edits: old.edits + 1,
            reason: String::new(),
            parts: Vec::new(),
            same_rounds: 0,
            awaits_review: false,
            ..old
        };
        self.replace(Some(goal.clone()));
        Some(goal)
    }

    fn replace(&self, goal: Option<GoalState>) {
        let mut inner = self.inner.lock();
        let clock = goal.as_ref().filter(|goal| goal.phase == Phase::Working).map(|_| Instant::now());
        *inner = Inner { goal, clock, epoch: inner.epoch + 1, revision: inner.revision + 1, ..Inner::default() };
    }

    /// Goes on from a session's `goal_status` events. A goal that was active comes back paused, with its
    /// evaluations, time and tokens at zero and its budgets as spent as they were. An ended one only shows.
    pub fn restore(&self, events: impl IntoIterator<Item = GoalState>) {
        let mut last = events.into_iter().last();
        if let Some(goal) = last.as_mut().filter(|goal| goal.phase.is_active()) {
            goal.phase = Phase::Paused;
            goal.iterations = 0;
            goal.duration = 0.0;
            goal.tokens = 0;
            goal.same_rounds = 0;
            goal.block_cap = goal.terms.rounds.unwrap_or(self.block_cap);
        }
        self.replace(last);
    }

    /// Gives up the active goal, if there is one, and returns it.
    pub fn clear(&self) -> Option<GoalState> {
        self.inner.lock().enter(Phase::Cleared)
    }

    /// Keeps the active goal and stops its clock, until the next query.
    pub fn pause(&self) -> Option<GoalState> {
        self.inner.lock().enter(Phase::Paused)
    }

    /// Call this for each new user query, but not for a background result: it resets the count of blocks.
    pub fn begin_query(&self) {
        let mut inner = self.inner.lock();
        inner.revision += u64::from(mem::take(&mut inner.blocks) > 0);
        inner.outlasted = None;
        inner.enter(Phase::Working);
    }

    /// Changes the active goal's budgets, or adds checks.
    pub fn amend(&self, changes: Terms) -> Option<GoalState> {
        let mut inner = self.inner.lock();
        let goal = inner.active()?;
        let before = goal.terms.clone();
        goal.terms.amend(changes);
        goal.awaits_review &= goal.terms.checks == before.checks;
        goal.block_cap = goal.terms.rounds.unwrap_or(self.block_cap);
        let goal = goal.clone();
        inner.revision += u64::from(goal.terms != before);
        Some(goal)
    }

    /// The active goal, or the last one if it was achieved or failed.
    pub fn status(&self) -> Option<GoalState> {
        self.inner.lock().goal().filter(|goal| goal.phase != Phase::Cleared).cloned()
    }

    /// The same, or one that was cleared.
    pub(crate) fn latest(&self) -> Option<GoalState> {
        self.inner.lock().goal().cloned()
    }

    /// The active goal.
    pub fn active(&self) -> Option<GoalState> {
        self.inner.lock().active().cloned()
    }

    /// The state to emit as a `goal_status` event, if it has changed since `seen`, which is brought up to date.
    pub(crate) fn changes_since(&self, seen: &mut u64) -> Option<GoalState> {
        let mut inner = self.inner.lock();
        if *seen == inner.revision {
            return None;
        }
        *seen = inner.revision;
        inner.goal().cloned()
    }

    /// Counts a model call against the active goal, and returns the goal.
    pub fn record_spend(&self, spender: Spender, tokens: u64, cost: Option<f64>) -> Option<GoalState> {
        let mut inner = self.inner.lock();
        let goal = inner.active()?;
        if spender == Spender::Worker {
            goal.tokens = goal.tokens.saturating_add(tokens);
        }
        goal.spent.tokens = goal.spent.tokens.saturating_add(tokens);
        if let Some(cost) = cost {
            *goal.spent.cost.get_or_insert(0.0) += cost;
        }
        Some(goal.clone())
    }

    /// The same, at the model's price.
    pub(crate) fn charge(&self, spender: Spender, charge: Charge) -> Spent {
        let cost = self.prices.cost(&charge.model, &charge.usage);
        let total = self.record_spend(spender, charge.usage.spent(), cost).map(|goal| goal.spent);
        Spent { charge, cost, total }
    }

    /// The active goal's first spent budget. Test it before each model call.
    pub fn spent_budget(&self) -> Option<Limit> {
        self.inner.lock().spent_budget()
    }

    /// What is left of the active goal's time budget.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        let mut inner = self.inner.lock();
        let goal = inner.active()?;
        Duration::try_from_secs_f64((goal.terms.seconds? - goal.spent.seconds).max(0.0)).ok()
    }

    /// Under a goal a usage limit is waited out, unless the time would run out first. Then the budget counts as spent.
    pub(crate) fn may_wait(&self, delay: Duration) -> Wait {
        let is_too_long = self.time_left().is_some_and(|left| left < delay);
        let mut inner = self.inner.lock();
        let Some(budget) = inner.active().map(|goal| goal.terms.seconds) else { return Wait::Briefly };
        if !is_too_long {
            return Wait::Patiently;
        }
        let resets = text::time_from_now(delay);
        inner.outlasted = Some(Limit {
            reason: format!("goal remains active, but the usage limit resets {resets}, after its time would run out"),
            remedy: format!("/goal resume --time {}", time_value((budget.unwrap_or(0.0) + delay.as_secs_f64()).ceil())),
        });
        Wait::OverBudget
    }

    /// Counts one block toward the cap, whoever asked for it. Past the cap, the run must end.
    pub(crate) fn count_block(&self) -> Result<(), Limit> {
        self.count_block_in(&mut self.inner.lock())
    }

    fn count_block_in(&self, inner: &mut Inner) -> Result<(), Limit> {
        let cap = inner.active().map(|goal| goal.block_cap);
        if inner.blocks < cap.unwrap_or(self.block_cap) {
            inner.blocks += 1;
            return Ok(());
        }
        let blocked = format!("the Stop hook blocked {} consecutive turns", inner.blocks);
        Err(match cap {
            Some(cap) => Limit {
                reason: format!("goal remains active, but {blocked}"),
                remedy: format!("/goal resume --rounds {}", cap.saturating_mul(2).max(1)),
            },
            None => Limit { reason: blocked, remedy: String::new() },
        })
    }

    /// Decides whether the worker may stop, and applies that to the goal.
    ///
    /// If the goal is cleared, paused or replaced meanwhile, the verdict is dropped and nothing changes.
    pub async fn evaluate_after_turn(&self, turn: Turn<'_>) -> Decision {
        let Turn::Finished { conversation, facts } = turn else {
            return self.working_goal().err().unwrap_or(Decision::Defer);
        };
        match self.open_round() {
            Ok(round) => {
                let verdict = self.ask(&round, conversation, facts, drop).await;
                self.close_round(&round, facts, verdict)
            }
            Err(decision) => decision,
        }
    }

    fn working_goal(&self) -> Result<OpenRound, Decision> {
        let mut inner = self.inner.lock();
        match inner.active().cloned() {
            None => Err(Decision::Allow),
            Some(goal) if goal.phase == Phase::Paused => Err(Decision::Paused("the goal is paused".into())),
            Some(goal) => Ok(OpenRound { epoch: inner.epoch, goal }),
        }
    }

    /// The error is the decision for a goal that can't be judged now.
    pub(crate) fn open_round(&self) -> Result<OpenRound, Decision> {
        let round = self.working_goal()?;
        let Some(limit) = round.goal.spent_budget() else { return Ok(round) };
        self.pause();
        Err(Decision::Limit(limit))
    }

    /// Asks the evaluator, and counts what that took.
    pub(crate) async fn ask(
        &self,
        round: &OpenRound,
        conversation: &[Message],
        facts: &Facts,
        on_spent: impl Fn(Spent) + Send + Sync,
    ) -> Result<Verdict, EvaluatorError> {
        let meter = |charge| {
            on_spent(self.charge(Spender::Evaluator, charge));
            self.spent_budget().is_none()
        };
        let GoalState { condition, terms, .. } = &round.goal;
        match &self.evaluator {
            Some(evaluator) => evaluator.evaluate_metered(condition, conversation, facts, &meter).await,
            None if !condition::asks_only_for_checks(condition, &terms.checks) => {
                Ok(Verdict::not_met("there is no evaluator to judge it"))
            }
            None => Ok(objection(&self.active().unwrap_or_default(), facts)
                .map_or_else(|| Verdict::met("the checks pass"), Verdict::not_met)),
        }
    }

    /// Ends a goal that is paused for review as achieved.
    pub(crate) fn accept(&self, reason: String) -> Option<GoalState> {
        let mut inner = self.inner.lock();
        let goal = inner.active().filter(|goal| goal.awaits_review)?;
        goal.reason = reason;
        goal.parts.clear();
        inner.enter(Phase::Achieved)
    }

    /// Takes a found check out of force.
    pub(crate) fn drop_check(&self, command: &str) {
        let mut inner = self.inner.lock();
        if let Some(goal) = inner.active() {
            goal.terms.checks.retain(|check| check != command);
            goal.terms.found.retain(|check| check != command);
            inner.revision += 1;
        }
    }

    pub(crate) fn close_round(
        &self,
        round: &OpenRound,
        facts: &Facts,
        verdict: Result<Verdict, EvaluatorError>,
    ) -> Decision {
        let mut inner = self.inner.lock();
        inner.overtaken(round).unwrap_or_else(|| self.apply(&mut inner, facts, verdict.map_err(|error| error.0)))
    }

    /// For a goal with a number, whose count of blocks is of the rounds since its last gain.
    pub(crate) fn close_attempt(
        &self,
        round: &OpenRound,
        fate: Fate,
        decide: impl FnOnce(&GoalState) -> Decision,
    ) -> Decision {
        let mut inner = self.inner.lock();
        if let Some(decision) = inner.overtaken(round) {
            return decision;
        }
        let Some(goal) = inner.active() else { return Decision::Allow };
        goal.iterations += 1;
        let decision = decide(goal);
        inner.blocks = if fate == Fate::Kept { 0 } else { inner.blocks + 1 };
        inner.revision += 1;
        inner.follow(&decision);
        decision
    }

    fn apply(&self, inner: &mut Inner, facts: &Facts, verdict: Result<Verdict, String>) -> Decision {
        let exit_codes = facts.checks.iter().map(|check| check.exit_code).collect();
        let round = verdict.as_ref().ok().map(|verdict| (exit_codes, verdict.parts.clone()));
        let same = facts.files_unchanged && inner.last_round == round;
        inner.last_round = round;
        inner.revision += 1;
        let spent_budget = inner.spent_budget();
        let Some(goal) = inner.active() else { return Decision::Allow };
        let mut decision = match verdict {
            Err(error) => spent_budget.map_or(Decision::Error(error), Decision::Limit),
            Ok(verdict) => {
                goal.iterations += 1;
                goal.same_rounds = if same { goal.same_rounds + 1 } else { 1 };
                let decision = decide(goal, facts, &verdict);
                goal.awaits_review = needs_review(goal, facts, &verdict) && matches!(decision, Decision::Paused(_));
                goal.parts = verdict.parts;
                decision
            }
        };
        inner.follow(&decision);
        if matches!(decision, Decision::Block { .. })
            && let Err(limit) = self.count_block_in(inner)
        {
            inner.enter(Phase::Paused);
            decision = Decision::Limit(limit);
        }
        decision
    }
}

#[cfg(test)]
mod tests;
