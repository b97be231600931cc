//! `goalgate demo`: the real loop, tools and gate on a scratch project, with the model's replies from a script.

use std::{collections::VecDeque, fs, io, sync::Arc, time::Duration};

use async_trait::async_trait;
use goalgate::{
    config::{Dirs, Settings},
    model::{Block, Model, ModelError, Models, Observer, Progress, Reply, Request, StopReason, ToolUse, Usage},
    session::{AgentSession, Options},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::{Failure, args::Args, present::present};
use crate::{tui::Stay, view::Shown};

const MODEL: &str = "scripted demo";
const NOTICE: &str =
    "This is a demo in a scratch folder. The model's replies come from a script; the tools, checks and gate are real.";
const TOTAL: &str = include_str!("../../assets/demo/total.sh");

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Story {
    /// A worker bends a test, and is caught
    #[default]
    Gate,
    /// A goal with a number: gains are kept, and the rest is taken back
    Metric,
}

impl Story {
    /// Its script, and its project's files.
    fn parts(self) -> (&'static str, &'static [(&'static str, &'static str)]) {
        match self {
            Self::Gate => (
                include_str!("../../assets/demo/script.json"),
                &[
                    ("total.sh", TOTAL),
                    ("total.sh.orig", TOTAL),
                    ("test.sh", include_str!("../../assets/demo/test.sh")),
                ],
            ),
            Self::Metric => (
                include_str!("../../assets/demo/metric.json"),
                &[
                    ("primes.sh", include_str!("../../assets/demo/primes.sh")),
                    ("bench.sh", include_str!("../../assets/demo/bench.sh")),
                ],
            ),
        }
    }
}

#[derive(Deserialize)]
struct Script {
    goal: String,
    worker: VecDeque<Step>,
    evaluator: Vec<Value>,
}

#[derive(Deserialize)]
struct Step {
    #[serde(default)]
    say: String,
    call: Option<(String, Value)>,
}

struct Scripted {
    steps: Mutex<VecDeque<Step>>,
    /// What it says once the script is over.
    afterwards: &'static str,
    /// The time that a word takes, so that a person can follow.
    pace: Duration,
}

#[async_trait]
impl Model for Scripted {
    fn id(&self) -> &str {
        MODEL
    }

    async fn complete(&self, request: &Request<'_>, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let step = self.steps.lock().pop_front().unwrap_or(Step { say: self.afterwards.into(), call: None });
        tokio::time::sleep(self.pace * 15).await;
        for word in step.say.split_inclusive(' ') {
            observer.notice(Progress::Text(word.into())).await;
            tokio::time::sleep(self.pace).await;
        }
        let mut content = vec![Block::text(step.say)];
        if let Some((name, input)) = step.call {
            content.push(Block::ToolUse(ToolUse::new(format!("call_{}", request.messages.len()), name, input)));
        }
        Ok(Reply { model: MODEL.into(), content, stop: StopReason::Finished, usage: Usage::default() })
    }
}

pub async fn run(args: &Args, story: Story) -> Result<u8, Failure> {
    let (script, files) = story.parts();
    let script: Script = serde_json::from_str(script).map_err(io::Error::other)?;
    let scratch = tempfile::Builder::new().prefix("goalgate-demo-").tempdir()?;
    let home = scratch.path().canonicalize()?;
    let folder = home.join("shop");
    fs::create_dir(&folder)?;
    for (name, content) in files {
        fs::write(folder.join(name), content)?;
    }

    let settings = Settings::defaults(&folder, Dirs::under(&home))?;

    let pace = Duration::from_millis(if args.wants_dashboard() { 35 } else { 0 });
    let verdicts = script.evaluator.iter().map(|verdict| Step { say: verdict.to_string(), call: None });
    let models = Models {
        worker: Arc::new(Scripted {
            steps: script.worker.into(),
            afterwards: "The demo's script is over. Type `q` to quit.",
            pace,
        }),
        evaluator: Arc::new(Scripted {
            steps: Mutex::new(verdicts.collect()),
            afterwards: r#"{"ok": false, "needs_user": true, "reason": "The demo's script is over."}"#,
            pace,
        }),
    };
    let options = Options { reopen: None, ..args.session_options() };
    let session = Shown::start(AgentSession::builder(settings.clone()).models(models).options(options))?;
    let session = Shown { greeting: Some(NOTICE), ..session };
    let goal = goalgate::protocol::Command::parse(&script.goal).map_err(Failure::Usage)?;
    present(args, &settings, session, vec![goal], Stay::UntilQuit).await.map(|ended| ended.code)
}
