//! Drops a run at every point where it can be dropped.

use std::{collections::BTreeSet, future::poll_fn, ops::ControlFlow, pin::pin, sync::Arc, task::Poll, time::Duration};

use async_trait::async_trait;
use futures_util::FutureExt;
use serde_json::json;

use super::{
    Options,
    assemble::Services,
    builder::Parts,
    stored::{Restored, Stored},
};
use crate::{
    agent::{Agent, Call, EventQueue, Events, Hook, Stopping},
    config::{Dirs, Settings},
    model::{Block, Model, ModelError, Models, Observer, Reply, Request, Role, StopReason, ToolUse, Usage, text_of},
    protocol::{Answer, Event, Origin, Outcome, Status},
    store::Log,
};

/// It needs a question, and it always fails.
const CHECK: &str = "rm -f stale.out && false";
const PATIENCE: Duration = Duration::from_secs(120);

/// Answers each request with what this makes of it, after one pause.
struct Scripted(fn(&Request<'_>) -> Block);

#[async_trait]
impl Model for Scripted {
    fn id(&self) -> &str {
        "scripted"
    }

    async fn complete(&self, request: &Request<'_>, _: &dyn Observer) -> Result<Reply, ModelError> {
        tokio::task::yield_now().await;
        let content = vec![self.0(request)];
        Ok(Reply { model: "scripted".into(), content, stop: StopReason::Finished, usage: Usage::default() })
    }
}

/// One call that needs a question, one that writes, and then it is done.
fn work(request: &Request<'_>) -> Block {
    let call = |name, input| Block::ToolUse(ToolUse::new(format!("call_{}", request.messages.len()), name, input));
    match request.messages.iter().filter(|message| message.role == Role::Assistant).count() {
        0 => call("bash", json!({"command": "rm -f nothing"})),
        1 => call("write_file", json!({"path": "new", "content": "x"})),
        _ => Block::text("Done."),
    }
}

/// Pauses once at each hook point, as a script would.
struct Slow;

#[async_trait]
impl Hook for Slow {
    async fn user_prompt_submit(&self, _: &mut String) -> Result<(), String> {
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn before_model(&self, _: &mut Agent) -> ControlFlow<Outcome> {
        tokio::task::yield_now().await;
        ControlFlow::Continue(())
    }

    async fn pre_tool_use(&self, _: &mut Call<'_>) -> Result<(), String> {
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn stop(&self, _: &mut Stopping<'_>) {
        tokio::task::yield_now().await;
    }
}

struct Bench {
    services: Arc<Services>,
    lead: Agent,
    queue: EventQueue,
    open_questions: BTreeSet<u64>,
    _scratch: tempfile::TempDir,
}

impl Bench {
    /// `log` may replace the session's own.
    fn new(goal: &str, log: impl FnOnce(Stored) -> Log) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("work");
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("spec"), "as it began").unwrap();
        let settings = Settings::defaults(&folder, Dirs::under(scratch.path())).unwrap();
        let stored = Stored::new(&settings);
        let dir = stored.dir.clone();
        let (events, queue) = Events::new(log(stored), settings.secrets.clone());
        let always_yes = Scripted(|_| Block::text(r#"{"ok": true, "reason": "looks done"}"#));
        let models = Models { worker: Arc::new(Scripted(work)), evaluator: Arc::new(always_yes) };
        let options = Options { attended: true, sandbox: false, ..Options::default() };
        let parts = Parts { settings, models, options, tools: Vec::new(), hooks: vec![Arc::new(Slow)] };
        let services = Arc::new(Services::new(parts, dir, Restored::default(), events).unwrap());
        let goal = services.gate.set(services.gate.validate(goal.parse().unwrap()).unwrap());
        services.lead.inbox.post(Origin::Goal, goal.condition);
        Self { lead: services.lead_agent().0, services, queue, open_questions: BTreeSet::new(), _scratch: scratch }
    }

    /// Runs the lead, saying yes to every question. It is dropped after `most_polls`, and then gives `None`.
    async fn run(&mut self, most_polls: usize) -> Option<Outcome> {
        let Self { services, lead, queue, open_questions, .. } = self;
        let mut polls = 0;
        let outcome = {
            let mut run = pin!(lead.run());
            let drive = poll_fn(|context| {
                polls += 1;
                match run.as_mut().poll(context) {
                    Poll::Ready(outcome) => return Poll::Ready(Some(outcome)),
                    Poll::Pending if polls == most_polls => return Poll::Ready(None),
                    Poll::Pending => {}
                }
                follow_questions(queue, open_questions);
                for id in open_questions.iter() {
                    services.permissions.asker.answer(*id, Answer::Yes);
                }
                Poll::Pending
            });
            tokio::time::timeout(PATIENCE, drive).await.unwrap()
        };
        let has_ended = outcome.is_some();
        let outcome = lead.end(outcome.unwrap_or(Outcome::new(Status::Interrupted, ""))).await;
        follow_questions(queue, open_questions);
        has_ended.then_some(outcome)
    }

    fn times_told(&self, words: &str) -> usize {
        let from_user = self.lead.messages().iter().filter(|message| message.role == Role::User);
        from_user.map(|message| text_of(&message.content).matches(words).count()).sum()
    }
}

fn follow_questions(queue: &mut EventQueue, open: &mut BTreeSet<u64>) {
    while let Some(event) = queue.ready() {
        match event {
            Event::Question(question) => assert!(open.insert(question.id)),
            Event::Answered { id } => assert!(open.remove(&id)),
            _ => {}
        }
    }
}

#[tokio::test]
async fn a_run_dropped_at_any_poll_loses_nothing() {
    for poll in 1.. {
        let mut bench =
            Bench::new(&format!("--rounds 1 --protect spec the-condition, and `{CHECK}` exits 0"), |stored| stored.log);
        bench.services.lead.inbox.post(Origin::User, "the-message");
        if let Some(outcome) = bench.run(poll).await {
            assert_eq!(outcome.status, Status::Limit);
            assert!(poll > 20, "the run had only {poll} polls");
            break;
        }
        assert_eq!(bench.open_questions, BTreeSet::new(), "a question is open after poll {poll}");
        assert_eq!(bench.lead.history.open_calls(), [""; 0], "a call is open after poll {poll}");

        bench.services.lead.inbox.post(Origin::User, "go on");
        let outcome = bench.run(usize::MAX).await.unwrap();
        assert_eq!(outcome.status, Status::Limit, "after poll {poll}: {outcome:?}");
        assert_eq!(bench.services.gate.active().unwrap().terms.checks, [CHECK], "after poll {poll}");
        for words in ["the-message", "must end as they began: spec", &format!("it must exit 0: {CHECK}")] {
            assert_eq!(bench.times_told(words), 1, "{words}, after poll {poll}");
        }
        assert!(text_of(&bench.lead.messages()[0].content).starts_with("the-condition"), "after poll {poll}");
    }
}

#[tokio::test]
async fn a_command_is_blamed_for_its_change_even_if_the_comparison_is_dropped() {
    let bench = Bench::new("--protect spec it works", |stored| stored.log);
    let gate = &bench.services.gate;
    let running = gate.before_command(None).await;
    std::fs::write(bench.services.settings.folder.join("spec"), "weakened").unwrap();
    drop(running);
    // The diff holds the record's lock, so the comparison is dropped while it waits for that.
    let (diff, comparison) = (gate.diff(None), gate.after_commands());
    let _ = (diff.now_or_never(), comparison.now_or_never());
    let decision = gate.hold_round(Default::default()).await.decision;
    assert!(
        matches!(&decision, crate::goal::Decision::Block { reason, .. } if reason.contains("spec")),
        "{decision:?}"
    );
}

#[tokio::test]
async fn an_ending_that_cannot_be_synced_is_an_error() {
    let mut bench = Bench::new("it works", |stored| Log::unkept(stored.dir).unwrap());
    let outcome = bench.run(usize::MAX).await.unwrap();
    assert!(outcome.status == Status::Error && outcome.reason.contains("can't write the session log"), "{outcome:?}");
}
