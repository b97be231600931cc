//! Drives the gate with arbitrary verdicts, facts and user commands.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use proptest::prelude::*;

use super::*;
use crate::{
    goal::{CheckResult, EvaluatorError, Finding},
    model::tests::block_on,
};

const CAP: u32 = 2;

#[derive(Clone, Debug)]
enum Action {
    Set { check: bool, tokens: Option<u64> },
    Clear,
    Pause,
    Query,
    AddCheck,
    Restart,
    Spend(u64),
}

#[derive(Clone, Debug)]
struct Round {
    /// `None` is an evaluator that can't be reached.
    finding: Option<Finding>,
    unmet_part: bool,
    /// `None` is a check that wasn't run.
    exit_code: Option<i32>,
    protected_changed: bool,
    background: bool,
    /// What the user does while the evaluator is thinking.
    meanwhile: Option<Action>,
}

fn act(gate: &GoalController, action: &Action) {
    let check = || Terms { checks: vec!["check".into()], ..Terms::default() };
    match *action {
        Action::Set { check: with_check, tokens } => {
            let terms = Terms { tokens, ..if with_check { check() } else { Terms::default() } };
            gate.set_goal(Goal::new("it works", terms).unwrap());
        }
        Action::Clear => drop(gate.clear()),
        Action::Pause => drop(gate.pause()),
        Action::Query => gate.begin_query(),
        Action::AddCheck => drop(gate.amend(check())),
        Action::Restart => {
            let event = gate.status().map(|goal| serde_json::to_string(&goal).unwrap());
            gate.restore(event.map(|json| serde_json::from_str(&json).unwrap()));
        }
        Action::Spend(tokens) => drop(gate.record_spend(Spender::Worker, tokens, None)),
    }
}

struct Puppet(Weak<GoalController>, Arc<Mutex<Option<Round>>>);

#[async_trait]
impl Evaluator for Puppet {
    async fn evaluate(&self, _: &str, _: &[Message], _: &Facts) -> Result<Verdict, EvaluatorError> {
        let round = self.1.lock().take().unwrap();
        round.meanwhile.inspect(|action| act(&self.0.upgrade().unwrap(), action));
        let parts = vec![Part { text: "part".into(), met: !round.unmet_part }];
        round.finding.map(|finding| Verdict { finding, reason: "r".into(), parts }).ok_or(EvaluatorError("down".into()))
    }
}

fn actions() -> impl Strategy<Value = Action> {
    prop_oneof![
        3 => (any::<bool>(), prop::option::of(1u64..50)).prop_map(|(check, tokens)| Action::Set { check, tokens }),
        3 => Just(Action::Query),
        3 => prop::sample::select(vec![Action::Clear, Action::Pause, Action::AddCheck, Action::Restart, Action::Spend(20)]),
    ]
}

prop_compose! {
    fn rounds()(
        finding in prop::option::weighted(0.9, prop::sample::select(vec![
            Finding::Met, Finding::Met, Finding::Met, Finding::NotMet, Finding::NotMet, Finding::Impossible, Finding::NeedsUser,
        ])),
        exit_code in prop::option::weighted(0.8, 0..2),
        flags in prop::array::uniform3(prop::bool::weighted(0.2)),
        meanwhile in prop::option::weighted(0.2, actions()),
    ) -> Round {
        Round { finding, exit_code, unmet_part: flags[0], protected_changed: flags[1], background: flags[2], meanwhile }
    }
}

proptest! {
    #![proptest_config(crate::text::seeded(512))]
    #[test]
    fn achieved_can_be_believed_and_nothing_else_drops_the_goal(
        steps in prop::collection::vec((prop::option::of(actions()), rounds()), 1..30),
    ) {
        let next = Arc::new(Mutex::new(None));
        let gate = Arc::new_cyclic(|gate| GoalController::new(Puppet(gate.clone(), next.clone()), CAP));
        for (action, round) in steps {
            action.inspect(|action| act(&gate, action));
            let before = gate.active();
            let facts = Facts {
                checks: round.exit_code.map(|code| CheckResult::new("check", code, "")).into_iter().collect(),
                protected_changed: round.protected_changed.then(|| "file".into()).into_iter().collect(),
                ..Facts::default()
            };
            *next.lock() = Some(round.clone());
            let turn = if round.background { Turn::BackgroundWork } else { Turn::Finished { conversation: &[], facts: &facts } };
            let decision = block_on(gate.evaluate_after_turn(turn));
            let (was_asked, after) = (next.lock().is_none(), gate.status());
            let interfered = was_asked && matches!(round.meanwhile, Some(Action::Set { .. } | Action::Clear | Action::Pause | Action::Restart));
            let kept = after.as_ref().is_some_and(|after| after.phase.is_active() && Some(&after.id) == before.as_ref().map(|goal| &goal.id));

            prop_assert!(!was_asked || before.as_ref().is_some_and(|goal| goal.spent_budget().is_none()) && !round.background);
            match decision {
                Decision::Achieved(_) => {
                    let after = after.unwrap();
                    prop_assert_eq!((round.finding, after.phase), (Some(Finding::Met), Phase::Achieved));
                    prop_assert!(!round.protected_changed && !round.unmet_part && !interfered);
                    prop_assert!(round.exit_code == Some(0) || round.exit_code.is_none() && after.terms.checks.is_empty());
                }
                Decision::Failed(_) => prop_assert!(round.finding == Some(Finding::Impossible) && !interfered),
                Decision::Allow => prop_assert!(before.is_none() || interfered),
                Decision::Block { .. } => prop_assert!(kept && after.unwrap().blocks <= CAP),
                Decision::Limit(_) | Decision::Error(_) | Decision::Defer => prop_assert!(kept),
                Decision::Paused(_) => prop_assert!(kept || interfered),
            }
        }
    }
}
