//! The fold of events that the dashboard, the report and the board all read, so that they can't disagree.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
};

use goalgate::{
    goal::{Change, CheckResult, Diffstat, Fate, GoalState, Phase, Scores, Spender, Tally},
    model::Usage,
    protocol::{Activity, Event, Outcome, PlanView, Question, Round, Status, TaskView, Todo},
};

const KEPT_ROUNDS: usize = 200;
const KEPT_CALLS: usize = 60;
const KEPT_TALLIES: usize = 40;
const KEPT_NAMES: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub goal: Option<GoalState>,
    /// All that belongs to that goal.
    pub progress: GoalProgress,
    pub activity: Activity,
    /// Oldest first.
    pub questions: VecDeque<Question>,
    /// The ids of the user's own commands that are running.
    users_commands: Vec<String>,
    /// What each job, teammate and workflow is doing.
    pub helpers: BTreeMap<String, String>,
    pub todos: Vec<Todo>,
    pub tasks: BTreeMap<String, TaskView>,
    pub plans: Vec<PlanView>,
    /// What each agent other than the lead has spent. A workflow's agents count as one.
    pub agent_tokens: BTreeMap<String, u64>,
    /// How the last run ended; `None` while one is going.
    pub outcome: Option<Outcome>,
    /// Tokens used, and the window.
    pub context: Option<(u64, u64)>,
    /// What the whole session has used, by model, with its cost if the price is known.
    pub spend: BTreeMap<String, (Usage, Option<f64>)>,
    /// The unfinished goals that this one replaced, oldest first, each with the files that it had changed.
    pub replaced: Vec<(String, Vec<Change>)>,
}

#[derive(Clone, Debug, Default)]
pub struct GoalProgress {
    pub rounds: VecDeque<Round>,
    /// Each check's newest result.
    pub checks: Vec<CheckResult>,
    /// Each check's tallies, from the baseline on, whoever ran it.
    pub trends: BTreeMap<String, VecDeque<Tally>>,
    /// For a goal with a number.
    pub scores: Scores,
    pub denied: Vec<String>,
    /// Files written since the last round.
    written: Vec<Change>,
    /// The round that the files were put back to, if that was since the last round.
    pub rewound: Option<u32>,
    /// The tokens of the newest calls.
    pub calls: VecDeque<u64>,
    pub usage: Usage,
    /// The worker's tokens and the evaluations, which unlike the goal's own counts go on across restarts.
    pub tokens: u64,
    pub evaluations: u32,
    /// As the last run left the files; `None` once they may have changed again.
    pub diffstat: Option<Diffstat>,
    /// A command that could become the goal's first check.
    pub suggestion: Option<String>,
    /// How the last run for this goal ended.
    pub outcome: Option<Outcome>,
    /// Whether a run for this goal has yet to end.
    running: bool,
}

impl Summary {
    pub fn apply(&mut self, event: &Event) {
        if let Event::Usage { agent: Some(agent), usage, .. } = event {
            *self.agent_tokens.entry(helper_of(agent).to_owned()).or_default() += usage.spent();
        }
        if let Event::Usage { model, usage, cost, .. } = event {
            let (total, dollars) = self.spend.entry(model.clone()).or_default();
            for (sum, more) in [
                (&mut total.input, usage.input),
                (&mut total.cache_write, usage.cache_write),
                (&mut total.cache_read, usage.cache_read),
                (&mut total.output, usage.output),
            ] {
                *sum = sum.saturating_add(more);
            }
            *dollars = cost.map(|cost| cost + dollars.unwrap_or(0.0)).or(*dollars);
        }
        match event {
            Event::Diffstat(stat) => self.progress.diffstat = Some(stat.clone()),
            Event::Score(attempt) => self.progress.scores.add(attempt.clone()),
            Event::Suggestion { command } => self.progress.suggestion = Some(command.clone()),
            Event::Todos { todos } => self.todos.clone_from(todos),
            Event::Task(task) => {
                self.tasks.insert(task.id.clone(), task.clone());
            }
            Event::Plans { plans } => self.plans.clone_from(plans),
            Event::GoalStatus(goal) => {
                if self.goal.as_ref().is_none_or(|old| old.id != goal.id) {
                    match self.active_goal() {
                        Some(old) => self
                            .replaced
                            .push((old.condition.clone(), self.progress.files().0.into_iter().cloned().collect())),
                        None => self.replaced.clear(),
                    }
                    self.progress = GoalProgress::default();
                }
                self.progress.suggestion.take_if(|_| !goal.terms.checks.is_empty() || !goal.phase.is_active());
                if goal.phase == Phase::Working {
                    self.progress.running = true;
                    self.progress.diffstat = None;
                    self.progress.outcome = None;
                }
                self.goal = Some(goal.clone());
            }
            Event::Activity(activity) => {
                self.activity = activity.clone();
                self.outcome = None;
            }
            Event::Result(outcome) => {
                if mem::take(&mut self.progress.running) {
                    self.progress.outcome = Some(outcome.clone());
                }
                if mem::take(&mut self.activity) != Activity::Idle {
                    self.outcome = Some(outcome.clone());
                }
            }
            Event::Gate(round) => {
                self.progress.checks = round.checks.clone();
                for check in &round.checks {
                    self.progress.note_tally(&check.command, check.tests.as_ref());
                }
                self.progress.written = Vec::new();
                self.progress.rewound = None;
                let is_new = self.progress.rounds.back().is_none_or(|last| last.number != round.number);
                self.progress.evaluations += u32::from(is_new && round.status != Status::Error);
                push_bounded(&mut self.progress.rounds, round.clone(), KEPT_ROUNDS);
            }
            Event::Rewound { round } => {
                self.progress.checks = Vec::new();
                self.progress.trends.clear();
                self.progress.written = Vec::new();
                self.progress.rewound = Some(*round);
                self.progress.diffstat = None;
            }
            Event::ShellStarted { id, .. } => self.users_commands.push(id.clone()),
            Event::ToolFinished { id, .. } => self.users_commands.retain(|running| running != id),
            Event::Question(question) => self.questions.push_back(question.clone()),
            Event::Answered { id } => self.questions.retain(|question| question.id != *id),
            Event::Helper { name, doing: Some(doing) } => {
                self.helpers.insert(name.clone(), doing.clone());
            }
            Event::Helper { name, doing: None } => {
                self.helpers.remove(name);
            }
            Event::Context { used, window } => self.context = Some((*used, *window)),
            event => {
                if let Some(goal) = self.goal.as_mut().filter(|goal| goal.phase.is_active()) {
                    self.progress.apply(goal, event);
                }
            }
        }
    }

    /// Forgets what was in flight when the session's process ended.
    pub fn settle(&mut self) {
        self.activity = Activity::Idle;
        self.progress.running = false;
        self.questions.clear();
        self.users_commands.clear();
        self.helpers.clear();
        if let Some(goal) = self.goal.as_mut().filter(|goal| goal.phase == Phase::Working) {
            goal.phase = Phase::Paused;
        }
    }

    pub fn is_busy(&self) -> bool {
        self.activity != Activity::Idle
    }

    /// Whether there is anything to interrupt.
    pub fn is_attending(&self) -> bool {
        self.is_busy() || !self.questions.is_empty() || !self.users_commands.is_empty()
    }

    pub fn active_goal(&self) -> Option<&GoalState> {
        self.goal.as_ref().filter(|goal| goal.phase.is_active())
    }

    pub fn awaits_review(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.awaits_review && goal.phase == Phase::Paused)
    }

    /// The goal, unless it was cleared.
    pub fn shown_goal(&self) -> Option<&GoalState> {
        self.goal.as_ref().filter(|goal| goal.phase != Phase::Cleared)
    }

    /// The plan that a teammate is waiting to have reviewed.
    pub fn plan_of(&self, teammate: &str) -> Option<&PlanView> {
        self.plans.iter().find(|plan| plan.teammate == teammate)
    }

    /// The answer to `/cost`.
    pub fn cost(&self) -> String {
        let line = |(model, (usage, cost)): (&String, &(Usage, Option<f64>))| {
            let Usage { input, cache_write, cache_read, output, .. } = usage;
            let cost = cost.map_or("no known price".into(), |cost| format!("${cost:.2}"));
            format!(
                "\n{model}: {cost}\n  {input} in, {output} out, {cache_read} read from the cache, {cache_write} written to it"
            )
        };
        let dollars = self.spend.values().filter_map(|(_, cost)| *cost).reduce(|sum, cost| sum + cost);
        let tokens = self.spend.values().fold(0, |sum: u64, (usage, _)| sum.saturating_add(usage.spent()));
        let total = dollars.map_or(String::new(), |dollars| format!(", ${dollars:.2}"));
        format!("This session: {tokens} tokens{total}{}", self.spend.iter().map(line).collect::<String>())
    }

    /// The true state, in a word or three.
    pub fn state(&self) -> State {
        let ending = self.progress.outcome.as_ref().map(|outcome| outcome.status);
        let has_reason = self.progress.outcome.as_ref().is_some_and(|outcome| !outcome.reason.is_empty());
        match (&self.activity, self.goal.as_ref().map(|goal| goal.phase)) {
            _ if !self.questions.is_empty() => State::WaitingForYou,
            (Activity::Working, _) => State::Working,
            (Activity::Baseline, _) => State::TakingBaseline,
            (Activity::Replaying { .. }, _) => State::Replaying,
            (Activity::Checking, _) => State::Checking,
            (Activity::Measuring, _) => State::Measuring,
            (Activity::Evaluating, _) => State::Evaluating,
            (Activity::Waiting, _) => State::WaitingForJob,
            (Activity::Retrying { .. }, _) => State::Retrying,
            (Activity::Idle, None | Some(Phase::Cleared)) => State::Idle,
            (Activity::Idle, Some(Phase::Achieved)) => State::Achieved,
            (Activity::Idle, Some(Phase::Failed)) => State::Failed,
            (Activity::Idle, Some(Phase::Working)) => State::Working,
            (Activity::Idle, Some(Phase::Paused)) => match ending {
                _ if self.awaits_review() => State::WaitingForYou,
                Some(Status::Limit | Status::MaxTurns) => State::AtLimit,
                Some(Status::Error) => State::Error,
                Some(Status::Paused) if has_reason => State::WaitingForYou,
                _ => State::Paused,
            },
        }
    }
}

impl GoalProgress {
    /// The first of the files that are known to differ from round 0, and how many there are.
    pub fn files(&self) -> (Vec<&Change>, usize) {
        if let Some(stat) = &self.diffstat {
            return (stat.files.iter().map(|(change, ..)| change).collect(), stat.file_count);
        }
        let is_on_disk =
            |round: &&Round| self.rewound.map_or(round.fate != Some(Fate::Rejected), |number| number == round.number);
        let round = self.rounds.iter().rfind(is_on_disk);
        let (known, count) = round.map_or((&[][..], 0), |round| (&round.files[..], round.file_count));
        let since: Vec<_> =
            self.written.iter().filter(|new| known.iter().all(|change| change.path != new.path)).collect();
        let count = count + since.len();
        (known.iter().chain(since).collect(), count)
    }

    pub fn is_running(&self) -> bool {
        self.running
    }

    fn note_tally(&mut self, check: &str, tally: Option<&Tally>) {
        let trend = self.trends.entry(check.to_owned()).or_default();
        match tally {
            Some(tally) if trend.back().is_none_or(|last| !last.counts_as(tally)) => {
                push_bounded(trend, tally.clone(), KEPT_TALLIES);
            }
            Some(_) => {}
            None => trend.clear(),
        }
    }

    fn apply(&mut self, goal: &mut GoalState, event: &Event) {
        match event {
            Event::Usage { spender, usage, goal: Some(spent), .. } => {
                goal.take_in(*spender, usage, *spent);
                if *spender == Spender::Worker {
                    self.usage.input = self.usage.input.saturating_add(usage.prompt() - usage.cache_read);
                    self.usage.cache_read = self.usage.cache_read.saturating_add(usage.cache_read);
                    self.tokens = self.tokens.saturating_add(usage.spent());
                    push_bounded(&mut self.calls, usage.spent(), KEPT_CALLS);
                }
            }
            Event::FileWritten { change, worktree: None, .. }
                if self.written.len() < KEPT_NAMES && self.written.iter().all(|known| known.path != change.path) =>
            {
                self.written.push(change.clone());
            }
            Event::Denied { subject } if self.denied.len() < KEPT_NAMES && !self.denied.contains(subject) => {
                self.denied.push(subject.clone());
            }
            Event::Tally { check, tally } => self.note_tally(check, Some(tally)),
            // After an edit, a baseline is of round 0 and says nothing of the files as they are.
            Event::Baseline(_) if goal.edits > 0 => {}
            Event::Baseline(result) | Event::Check(result) => {
                self.note_tally(&result.command, result.tests.as_ref());
                self.checks.retain(|check| check.command != result.command);
                self.checks.push(result.clone());
            }
            _ => {}
        }
    }
}

/// What the user is told while a replay has the tree.
pub fn switched(changed: &[String]) -> String {
    format!("Files are switched for a replay, with the old {}", goalgate::text::list(changed, 3))
}

/// The helper that an agent belongs to: itself, or for `RUN/LABEL` the workflow's run.
pub fn helper_of(agent: &str) -> &str {
    agent.split('/').next().unwrap_or(agent)
}

fn push_bounded<T>(items: &mut VecDeque<T>, item: T, most: usize) {
    if items.len() == most {
        items.pop_front();
    }
    items.push_back(item);
}

/// Those that need the user come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    WaitingForYou,
    AtLimit,
    Error,
    Retrying,
    Working,
    TakingBaseline,
    Checking,
    Replaying,
    Measuring,
    Evaluating,
    WaitingForJob,
    Paused,
    Failed,
    Achieved,
    Idle,
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::WaitingForYou => "waiting for you",
            Self::AtLimit => "at a limit",
            Self::Error => "error",
            Self::Retrying => "retrying",
            Self::Working => "working",
            Self::TakingBaseline => "baseline",
            Self::Replaying => "replaying",
            Self::Measuring => "measuring",
            Self::Checking => "checking",
            Self::Evaluating => "evaluating",
            Self::WaitingForJob => "waiting for a job",
            Self::Paused => "paused",
            Self::Failed => "failed",
            Self::Achieved => "achieved",
            Self::Idle => "idle",
        }
    }
}
