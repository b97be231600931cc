//! The user's own scripts at the four hook points, in Claude Code's format.

mod script;
mod translate;

use std::{
    collections::BTreeMap,
    ops::ControlFlow::{self, Break, Continue},
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use futures_util::future::join_all;
use parking_lot::Mutex;
use script::{HookOutput, Invocation, NO_REASON, text_in};
use serde_json::{Value, json};

use crate::{
    agent::{Advice, Agent, Call, Events, Hook, Stop, Stopping},
    config::{HookCommand, HookGroup, HookPoint, Matcher, OnFailure},
    exec::Executor,
    permission::{Permissions, alias_of},
    protocol::{Event, Origin, Outcome, Status, ToolOutput},
    store::SessionDir,
};

/// Claude Code's tools that goalgate lacks. A file written for it may well name them.
const OTHERS_TOOLS: [&str; 6] =
    ["MultiEdit", "NotebookEdit", "WebFetch", "WebSearch", "ExitPlanMode", "AskUserQuestion"];

/// As a [`Hook`] it covers tool calls, for every agent.
pub struct Scripts {
    pub groups: BTreeMap<String, Vec<HookGroup>>,
    pub executor: Arc<Executor>,
    pub permissions: Arc<Permissions>,
    pub events: Events,
    pub session: SessionDir,
    pub project: PathBuf,
    /// Set by `"continue": false`, until the user's next message.
    pub halted: Mutex<Option<String>>,
    /// Why no tool may run: a guard that must fail closed would never be called.
    pub broken_guard: OnceLock<String>,
}

impl Scripts {
    /// Looks for guards whose matcher names none of these tools, as a misspelt one does.
    pub fn check_matchers(&self, tools: &[String]) {
        for group in self.groups.get(HookPoint::PreToolUse.name()).into_iter().flatten() {
            let Matcher::Names(names) = &group.matcher else { continue };
            let is_elsewhere = |name: &String| name.starts_with("mcp__") || OTHERS_TOOLS.contains(&name.as_str());
            let is_ours = |tool: &String| is_matched(&group.matcher, tool);
            let Some(hook) =
                group.hooks.first().filter(|_| !names.iter().any(is_elsewhere) && !tools.iter().any(is_ours))
            else {
                continue;
            };
            let complaint = format!("the matcher `{}` in {} names no tool; correct it", names.join("|"), hook.file);
            self.events.emit(Event::notice(format!("A hook will never run: {complaint}.")));
            if group.hooks.iter().any(|hook| hook.on_failure == OnFailure::Block) {
                let _ = self.broken_guard.set(complaint);
            }
        }
    }

    /// Each distinct script that wants to hear of this.
    fn matching(&self, point: HookPoint, call: Option<&Call<'_>>) -> Vec<&HookCommand> {
        let names_the_tool = |group: &&HookGroup| call.is_none_or(|call| is_matched(&group.matcher, call.name));
        let groups = self.groups.get(point.name()).into_iter().flatten().filter(names_the_tool);
        let mut hooks: Vec<&HookCommand> = Vec::new();
        for hook in groups.flat_map(|group| &group.hooks) {
            let applies =
                call.zip(hook.condition.as_ref()).is_none_or(|(call, rule)| self.permissions.rule_covers(rule, call));
            if applies && !hooks.iter().any(|known| known.command == hook.command && known.args == hook.args) {
                hooks.push(hook);
            }
        }
        hooks
    }

    /// `input` holds the fields that are the hook point's own.
    fn invocation(&self, point: HookPoint, call: Option<&Call<'_>>, mut input: Value) -> Invocation {
        let folder = call.map_or_else(|| self.project.clone(), |call| call.context.folder());
        input["session_id"] = self.session.id.as_str().into();
        input["permission_mode"] = "default".into();
        input["hook_event_name"] = point.name().into();
        input["cwd"] = folder.to_string_lossy().into();
        input["transcript_path"] = self.session.log().to_string_lossy().into();
        if let Some(call) = call {
            input["tool_name"] = alias_of(call.name).into();
            input["tool_use_id"] = call.id.into();
            input["tool_input"] = translate::input_for_hook(call);
        }
        Invocation { point, input, executor: self.executor.clone(), folder }
    }

    /// Runs the scripts that match, side by side.
    async fn fire(&self, point: HookPoint, call: Option<&Call<'_>>, fields: impl FnOnce() -> Value) -> Vec<HookOutput> {
        let mut hooks = self.matching(point, call);
        if hooks.is_empty() {
            return Vec::new();
        }
        let invocation = self.invocation(point, call, fields());
        for hook in hooks.extract_if(.., |hook| hook.detached) {
            let hook = hook.clone();
            let invocation = invocation.clone();
            tokio::spawn(async move { invocation.run(&hook).await });
        }
        let mut answers = join_all(hooks.into_iter().map(|hook| invocation.run(hook))).await;
        for answer in &mut answers {
            if answer.json["continue"] == false {
                let reason =
                    format!("a hook stopped the run: {}", text_in(&answer.json["stopReason"]).unwrap_or_default());
                answer.block = Some(reason.clone());
                *self.halted.lock() = Some(reason);
            }
            if let Some(warning) = answer.warning.take() {
                self.events.emit(Event::notice(warning));
            }
        }
        answers
    }

    fn halt(&self) -> Option<Outcome> {
        self.halted.lock().clone().map(|reason| Outcome::new(Status::Paused, reason))
    }
}

/// A tool goes by our name and by Claude Code's. A pattern that excludes, as `^(?!Bash)` does, is tried on theirs alone.
fn is_matched(matcher: &Matcher, tool: &str) -> bool {
    let is_ours_meant = !matches!(matcher, Matcher::Pattern(pattern) if pattern.as_str().contains("(?!"));
    matcher.matches(alias_of(tool))
        || (is_ours_meant && (matcher.matches(tool) || (tool == "task" && matcher.matches("Task"))))
}

fn blocks(answers: &[HookOutput]) -> Option<String> {
    let reasons: Vec<_> = answers.iter().filter_map(|answer| answer.block.as_deref()).collect();
    (!reasons.is_empty()).then(|| reasons.join("\n"))
}

fn context_in(answer: &HookOutput) -> Option<String> {
    text_in(&answer.json["hookSpecificOutput"]["additionalContext"])
}

#[async_trait]
impl Hook for Scripts {
    async fn before_model(&self, _: &mut Agent) -> ControlFlow<Outcome> {
        self.halt().map_or(Continue(()), Break)
    }

    async fn pre_tool_use(&self, call: &mut Call<'_>) -> Result<(), String> {
        if let Some(halt) = self.halt() {
            return Err(format!("Not run: {}", halt.reason));
        }
        if let Some(why) = self.broken_guard.get() {
            return Err(format!("Permission denied by hook: {why}"));
        }
        for answer in self.fire(HookPoint::PreToolUse, Some(call), || json!({})).await {
            let specific = &answer.json["hookSpecificOutput"];
            let reason = text_in(&specific["permissionDecisionReason"]).unwrap_or(NO_REASON.into());
            let decision = specific["permissionDecision"].as_str().or(answer.json["decision"].as_str());
            if answer.block.is_some() || matches!(decision, Some("deny" | "defer")) {
                call.context.report_denial(&format!("{} (by a hook)", call.name));
                return Err(format!("Permission denied by hook: {}", answer.block.unwrap_or(reason)));
            }
            let advice = match decision {
                Some("ask") => Some(Advice::Ask(format!("a hook says to ask ({reason})"))),
                Some("allow" | "approve") => Some(Advice::Allow),
                _ => None,
            };
            call.advice = call.advice.take().max(advice);
            if specific["updatedInput"].is_object() {
                call.input = translate::input_from_hook(call, specific["updatedInput"].clone());
            }
            if let Some(context) = context_in(&answer) {
                call.context.inbox.post(Origin::Note, format!("[Hook] {context}"));
            }
        }
        Ok(())
    }

    async fn post_tool_use(&self, call: &Call<'_>, output: &mut ToolOutput) {
        if output.is_error {
            return;
        }
        let fields = || json!({"tool_response": translate::response_for_hook(output)});
        for answer in self.fire(HookPoint::PostToolUse, Some(call), fields).await {
            let updated = &answer.json["hookSpecificOutput"]["updatedToolOutput"];
            if let Some(text) = text_in(updated).or(text_in(&updated["stdout"])) {
                output.coloured = None;
                output.content = output.exit_code.map_or(String::new(), |code| format!("exit_code={code}\n")) + &text;
            }
            for remark in answer.block.iter().cloned().chain(context_in(&answer)) {
                output.content += &format!("\n[Hook] {remark}");
            }
        }
    }
}

/// The two hook points that only the lead has.
pub struct LeadScripts {
    scripts: Arc<Scripts>,
    has_blocked: AtomicBool,
    /// Whether the `Stop` scripts have heard of this ending already.
    has_heard: AtomicBool,
}

impl LeadScripts {
    pub fn new(scripts: Arc<Scripts>) -> Self {
        Self { scripts, has_blocked: false.into(), has_heard: false.into() }
    }

    async fn fire_stop(&self, last_text: &str) -> Vec<HookOutput> {
        self.has_heard.store(true, Relaxed);
        let fields =
            || json!({"stop_hook_active": self.has_blocked.load(Relaxed), "last_assistant_message": last_text});
        self.scripts.fire(HookPoint::Stop, None, fields).await
    }
}

#[async_trait]
impl Hook for LeadScripts {
    async fn user_prompt_submit(&self, prompt: &mut String) -> Result<(), String> {
        *self.scripts.halted.lock() = None;
        self.has_blocked.store(false, Relaxed);
        self.has_heard.store(false, Relaxed);
        let answers = self.scripts.fire(HookPoint::UserPromptSubmit, None, || json!({"prompt": prompt})).await;
        if let Some(reason) = blocks(&answers) {
            return Err(format!("a hook refused the prompt: {reason}"));
        }
        for context in answers.iter().filter_map(|answer| context_in(answer).or(answer.plain.clone())) {
            *prompt += &format!("\n\n[Hook] {context}");
        }
        Ok(())
    }

    async fn before_model(&self, _: &mut Agent) -> ControlFlow<Outcome> {
        self.has_heard.store(false, Relaxed);
        Continue(())
    }

    async fn stop(&self, stopping: &mut Stopping<'_>) {
        if stopping.background || !matches!(&stopping.decision, Stop::End(outcome) if outcome.status == Status::Allow) {
            return;
        }
        let Some(reason) = blocks(&self.fire_stop(stopping.last_text).await) else { return };
        self.has_blocked.store(true, Relaxed);
        stopping.decision = self.scripts.halt().map_or(Stop::Block(format!("[Stop hook] {reason}")), Stop::End);
    }

    /// An interruption must take effect at once, so no script is waited for then.
    async fn ended(&self, outcome: &mut Outcome) {
        if !self.has_heard.load(Relaxed) && !matches!(outcome.status, Status::Interrupted | Status::Refused) {
            self.fire_stop(&outcome.text).await;
        }
    }
}
