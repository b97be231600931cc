//! `bash`

use std::{
    mem,
    sync::Arc,
    time::{Duration, SystemTime},
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Jobs, jobs::JobKind};
use crate::{
    agent::{Context, Effect, Tool, ToolResult},
    exec::{Confinement, Executor, Exit, Running},
    gate::epoch_ms,
    goal::CommandRun,
    protocol::{Event, ToolOutput},
    store::SessionDir,
    text,
};

const DEFAULT_TIMEOUT: f64 = 120.0;
const LONGEST_TIMEOUT: f64 = 1800.0;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const PROGRESS_TAIL: usize = 2000;
const FACT_TAIL: usize = 400;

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
    /// Seconds: 120 by default, 1800 at most
    timeout: Option<f64>,
    /// Return a job id at once; the result arrives later as a message
    #[serde(default)]
    run_in_background: bool,
    /// A background job that isn't meant to end, such as a dev server
    #[serde(default)]
    service: bool,
    /// Ask the user to run it without the sandbox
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
    const DESCRIPTION: &'static str = "Run a command in a fresh bash in the working folder, with no stdin. \
        Returns the exit code and the output's tail. What it starts ends with it, so run servers as a service.";

    fn effect(&self, input: Input) -> Effect {
        let confinement = input.confinement();
        Effect::Run(input.command, confinement)
    }

    async fn run(&self, input: Input, call_id: &str, context: &Arc<Context>) -> ToolResult {
        let in_background = input.run_in_background || input.service;
        let seconds = match input.timeout {
            Some(seconds) if seconds <= 0.0 => return Err("timeout is in seconds, and must be more than 0".into()),
            Some(seconds) if in_background => seconds,
            Some(seconds) => seconds.min(LONGEST_TIMEOUT),
            None if in_background => f64::MAX,
            None => DEFAULT_TIMEOUT,
        };
        let timeout = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        let spill = Some(self.session.new_output());
        let running = self.executor.start(&input.command, &context.folder(), input.confinement(), spill);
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
            let kind = if input.service { JobKind::Service } else { JobKind::Ending };
            return Ok(self.jobs.start(&input.command, kind, capture, result, context).into());
        }
        Ok(self.follow(call_id, &command, running, timeout, context).await)
    }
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
                    let tail = capture.lock().tail(PROGRESS_TAIL).to_owned();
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
        let tail = capture.lock().tail(FACT_TAIL).to_owned();
        let mut content = format!("exit_code={}\n{report}", exit.code());
        let remark = match exit {
            Exit::TimedOut => {
                Some(format!("[Timed out after {}. Raise timeout, or use run_in_background.]", text::duration(timeout)))
            }
            Exit::Code(_) => self.executor.sandbox.explain(text::tail(&report, 4000), exit.code()).map(str::to_owned),
        };
        let undone = mem::take(&mut capture.lock().undone);
        for remark in remark.into_iter().chain(undone.iter().map(|undone| format!("[{undone}]"))) {
            content = format!("{}\n{remark}", content.trim_end());
        }
        for remark in undone {
            context.events.for_session().emit(Event::notice(remark));
        }
        let command = context.events.mask(&text::head_and_tail(command, 1000));
        let ended_ms = epoch_ms(SystemTime::now());
        let run = CommandRun { command, exit_code: exit.code(), output: tail, ended_ms };
        context.work.record_command_with(run.clone(), &report);
        context.events.for_session().emit(Event::CommandRan(run));
        ToolOutput { content, exit_code: Some(exit.code()), ..ToolOutput::default() }
    }
}
