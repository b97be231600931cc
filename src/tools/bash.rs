//! `bash`

use std::{
    mem,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Jobs, jobs::JobKind};
use crate::{
    agent::{Context, Effect, Tool, ToolResult},
    exec::{Capture, Confinement, Executor, Exit, Running},
    goal::CommandRun,
    protocol::{Event, ToolOutput},
    store::SessionDir,
    text,
};

const DEFAULT_TIMEOUT: f64 = 120.0;
const LONGEST_TIMEOUT: f64 = 1800.0;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const PROGRESS_TAIL: usize = 2000;
const AWAITED_OUTPUT: usize = 4000;
const LEFTOVERS: &str = "[What it left running in the background was ended. To keep that running, use service: true.]";

/// Runs commands for agents, in the foreground or as jobs.
#[derive(Clone)]
pub struct BashTool {
    pub executor: Arc<Executor>,
    pub jobs: Jobs,
    pub session: SessionDir,
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    command: String,
    /// Seconds, default 120
    timeout: Option<f64>,
    /// The result arrives later as a message
    #[serde(default)]
    run_in_background: bool,
    /// Keep it running, as a server
    #[serde(default)]
    service: bool,
    /// Return once a service prints this regex
    wait_for: Option<String>,
    /// Asks the user
    #[serde(default)]
    outside_sandbox: bool,
}

impl Input {
    fn confinement(&self) -> Confinement {
        if self.outside_sandbox { Confinement::Free } else { Confinement::Sandboxed }
    }
}

impl Tool for BashTool {
    type Input = Input;
    const NAME: &'static str = "bash";
    const DESCRIPTION: &'static str = "Run a command in a fresh bash in the project folder, with no stdin.";

    fn effect(&self, input: Input) -> Effect {
        let confinement = input.confinement();
        Effect::Run(input.command, confinement)
    }

    async fn run(&self, input: Input, call_id: &str, context: &Arc<Context>) -> ToolResult {
        let awaited = input.wait_for.as_deref().filter(|pattern| !pattern.is_empty());
        let is_service = input.service || (awaited.is_some() && !input.run_in_background);
        let in_background = input.run_in_background || is_service;
        let seconds = match input.timeout {
            Some(seconds) if seconds <= 0.0 => return Err("timeout is in seconds, and must be more than 0".into()),
            // It then bounds the wait, and not the job.
            _ if awaited.is_some() => f64::MAX,
            Some(seconds) if in_background => seconds,
            Some(seconds) => seconds.min(LONGEST_TIMEOUT),
            None if in_background => f64::MAX,
            None => DEFAULT_TIMEOUT,
        };
        let timeout = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        let spill = Some(self.session.new_output());
        let confinement = if context.is_read_only.load(Relaxed) { Confinement::ReadOnly } else { input.confinement() };
        let running = self.executor.start(&input.command, &context.folder(), confinement, spill);
        let running = running.map_err(|error| error.to_string())?;
        // What passed in a worktree is no evidence about the project's own tree.
        let command = match context.tree().worktree() {
            None => input.command.clone(),
            Some(name) => format!("cd worktrees/{name} && {}", input.command),
        };
        if in_background {
            let this = self.clone();
            let agent = context.clone();
            let capture = running.capture.clone();
            let job_running = context.work.command_running();
            let result = async move {
                let output = this.finish(&command, running, timeout, &agent).await;
                drop(job_running);
                output.content
            };
            let kind = if is_service { JobKind::Service } else { JobKind::Ending };
            let started = self.jobs.start(&input.command, kind, capture.clone(), result, context);
            let Some(pattern) = awaited else { return Ok(started.into()) };
            let patience = text::seconds(input.timeout.unwrap_or(DEFAULT_TIMEOUT).min(LONGEST_TIMEOUT));
            let news = wait_for(pattern, &capture, patience).await;
            let printed = text::head_and_tail(&capture.lock().report(), AWAITED_OUTPUT).into_owned();
            let told = |news| format!("{started} {news}\n{printed}");
            return news.map(|news| told(news).into()).map_err(told);
        }
        Ok(self.follow(call_id, &command, running, timeout, context).await)
    }
}

/// Waits until a job has printed `pattern`, as it stands or as a regular expression. Says what came of it.
async fn wait_for(pattern: &str, capture: &Mutex<Capture>, patience: Duration) -> Result<String, String> {
    let regex = regex_lite::Regex::new(&format!("(?m){pattern}")).ok();
    let has_it = |output: &str| output.contains(pattern) || regex.as_ref().is_some_and(|regex| regex.is_match(output));
    let watch = async {
        let mut searched = 0;
        loop {
            let (bytes, has_ended) = {
                let capture = capture.lock();
                (capture.bytes(), capture.has_ended)
            };
            if mem::replace(&mut searched, bytes) != bytes && has_it(&text::without_escapes(capture.lock().kept())) {
                return Ok("It has printed what you waited for.".into());
            } else if has_ended {
                return Err("But it has ended without printing that.".into());
            }
            tokio::time::sleep(PROGRESS_INTERVAL / 5).await;
        }
    };
    let too_late = |_| Err(format!("It is still running, but hasn't printed that in {}.", text::duration(patience)));
    tokio::time::timeout(patience, watch).await.unwrap_or_else(too_late)
}

impl BashTool {
    /// Waits for a command in the foreground, showing its output as it comes.
    pub async fn follow(
        &self,
        id: &str,
        command: &str,
        running: Running,
        timeout: Duration,
        context: &Context,
    ) -> ToolOutput {
        let capture = running.capture.clone();
        let show_progress = async {
            let mut shown = 0;
            loop {
                tokio::time::sleep(PROGRESS_INTERVAL).await;
                context.events.room().await;
                let bytes = capture.lock().bytes();
                if mem::replace(&mut shown, bytes) != bytes {
                    let tail = capture.lock().settled_tail(PROGRESS_TAIL);
                    context.events.emit(Event::ToolProgress { id: id.to_owned(), tail });
                }
            }
        };
        tokio::select! {
            output = self.finish(command, running, timeout, context) => output,
            never = show_progress => never,
        }
    }

    /// Waits for a command, and records it among the gate's facts.
    async fn finish(&self, command: &str, running: Running, timeout: Duration, context: &Context) -> ToolOutput {
        let capture = running.capture.clone();
        let exit = running.wait(timeout).await;
        let report = capture.lock().report();
        let tail = capture.lock().tail(CommandRun::OUTPUT_TAIL).to_owned();

        let remark = match exit {
            Exit::TimedOut => {
                Some(format!("[Timed out after {}. Raise timeout, or use run_in_background.]", text::duration(timeout)))
            }
            Exit::Code(_) => self.executor.sandbox.explain(text::tail(&report, 4000), exit.code()).map(str::to_owned),
        };
        let undone = mem::take(&mut capture.lock().undone);
        let leftovers = (capture.lock().had_leftovers && exit != Exit::TimedOut).then(|| LEFTOVERS.to_owned());
        let remarks: Vec<_> =
            remark.into_iter().chain(leftovers).chain(undone.iter().map(|undone| format!("[{undone}]"))).collect();
        let framed = |report: &str| {
            let whole = format!("exit_code={}\n{report}", exit.code());
            if remarks.is_empty() { whole } else { format!("{}\n{}", whole.trim_end(), remarks.join("\n")) }
        };
        let (content, coloured) = (framed(&report), capture.lock().coloured_report().as_deref().map(framed));
        for remark in undone {
            context.events.for_session().emit(Event::notice(remark));
        }
        context.report_command(command, exit.code(), &tail, &report);
        ToolOutput { content, coloured, exit_code: Some(exit.code()), ..ToolOutput::default() }
    }
}
