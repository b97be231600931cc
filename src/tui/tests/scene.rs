//! A dashboard in a known state, and the events that put it there.

use std::time::{Duration, Instant};

use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyModifiers};
use goalgate::{
    exec::SandboxState,
    protocol::{Answer, Command},
};
use ratatui::{Frame, Terminal, backend::TestBackend, buffer::Buffer};
use serde_json::{Value, json};

use crate::tui::{
    Keymap,
    app::{App, Place, SideEffect},
};

pub fn paint((width, height): (u16, u16), draw: impl FnOnce(&mut Frame<'_>)) -> Buffer {
    Terminal::new(TestBackend::new(width, height)).unwrap().draw(draw).unwrap().buffer.clone()
}

pub struct Scene {
    pub app: App,
    pub now: Instant,
}

pub fn goal(changes: Value) -> Value {
    let mut goal = json!({
        "type": "goal_status", "id": "g", "condition": "`pytest tests/auth` exits 0",
        "active": true, "met": false, "failed": false, "reason": "test_login_timeout still fails.",
        "iterations": 1, "duration": 47.0, "tokens": 12483, "blocks": 1, "block_cap": 8,
        "terms": {"checks": ["pytest tests/auth"], "protect": ["tests/**"], "tokens": 50000},
        "spent": {"tokens": 14000, "cost": 0.04, "seconds": 47.0},
        "parts": [{"text": "login migrated", "met": true}],
    });
    for (name, value) in changes.as_object().unwrap() {
        goal[name] = value.clone();
    }
    goal
}

pub fn call(id: &str, name: &str, input: Value) -> Value {
    json!({"type": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": input}]})
}

pub fn question(subject: &str) -> Value {
    json!({"type": "question", "id": 1, "subject": subject, "why": "it deletes files",
        "rule": "Bash(rm -r build)", "timeout": 600.0})
}

fn usage(input: u64) -> Value {
    let usage = json!({"input": input, "cache_write": 0, "cache_read": 9000, "output": 0});
    json!({"type": "usage", "spender": "worker", "model": "m", "usage": usage, "goal": goal(json!({}))["spent"]})
}

fn task(id: &str, status: &str, owner: Option<&str>, blocked_by: &[&str]) -> Value {
    json!({"type": "task", "id": id, "order": 0, "subject": format!("split {id}"), "status": status,
        "owner": owner, "blocked_by": blocked_by})
}

impl Scene {
    pub fn empty() -> Self {
        let place = Place {
            folder: "~/shop".into(),
            branch: Some("main".into()),
            model: "claude-sonnet-5-6".into(),
            effort: None,
            sandbox: Some(SandboxState::On),
        };
        let now = Instant::now();
        Self { app: App::new(place, Keymap::new(&Default::default()).unwrap(), now), now }
    }

    /// One round in, and blocked.
    pub fn working() -> Self {
        let diff = "@@ -1,2 +1,2 @@\n def check():\n-if age > TIMEOUT:\n+if age > TIMEOUT * 60:\n";
        let printed = "exit_code=1\nfirst\n2\n3\n\u{1b}[31m1 failed\u{1b}[0m, 42 passed";
        let check = json!({"command": "pytest tests/auth", "exit_code": 1, "output": "1 failed, 42 passed"});
        Self::empty().after([
            goal(json!({})),
            json!({"type": "activity", "state": "working"}),
            json!({"type": "context", "used": 31, "window": 100}),
            usage(3000),
            usage(800),
            call("a", "edit_file", json!({"path": "auth/session.py"})),
            json!({"type": "tool_finished", "id": "a", "diff": diff}),
            call("b", "bash", json!({"command": "pytest tests/auth"})),
            json!({"type": "tool_finished", "id": "b", "content": printed, "exit_code": 1, "seconds": 3.2}),
            json!({"type": "gate", "number": 1, "status": "block", "reason": "test_login_timeout still fails.",
                "checks": [check], "files": [{"path": "auth/session.py", "kind": "changed"}], "file_count": 1,
                "tests_changed": []}),
            goal(json!({})),
        ])
    }

    pub fn after(mut self, events: impl IntoIterator<Item = Value>) -> Self {
        for event in events {
            self.app.apply(&serde_json::from_value(event).unwrap(), self.now);
        }
        self.waiting(0)
    }

    pub fn ended(status: &str, reason: &str, changes: Value) -> Self {
        let notes = if status == "limit" { json!(["to go on: /goal resume --tokens 100000"]) } else { json!([]) };
        Self::working()
            .after([goal(changes), json!({"type": "result", "status": status, "reason": reason, "notes": notes})])
    }

    pub fn waiting(mut self, milliseconds: u64) -> Self {
        self.now += Duration::from_millis(milliseconds);
        paint((80, 24), |frame| self.app.draw(frame, self.now));
        self
    }

    pub fn pressing(mut self, code: KeyCode, modifiers: KeyModifiers) -> Self {
        self.app.handle(&Input::Key(KeyEvent::new(code, modifiers)), self.now);
        self.waiting(0)
    }

    pub fn ctrl(self, letter: char) -> Self {
        self.pressing(KeyCode::Char(letter), KeyModifiers::CONTROL)
    }

    pub fn typing(self, text: &str) -> Self {
        text.chars().fold(self, |scene, letter| scene.pressing(KeyCode::Char(letter), KeyModifiers::NONE))
    }

    pub fn answers(&self) -> Vec<&Answer> {
        let answers = self.app.effects.iter().filter_map(|effect| match effect {
            SideEffect::Send(Command::Answer { answer, .. }) => Some(answer),
            _ => None,
        });
        answers.collect()
    }
}

pub fn with_team() -> Scene {
    let todos = json!([
        {"content": "find the cause", "status": "completed"},
        {"content": "fix it", "status": "in_progress"},
    ]);
    let plan = json!({"request": "req_1", "teammate": "ada", "text": "1. Move the tokens out.\n2. Run the tests."});
    Scene::working().after([
        json!({"type": "todos", "todos": todos}),
        task("auth", "in_progress", Some("ada"), &[]),
        task("billing", "pending", None, &["auth"]),
        json!({"type": "helper", "name": "ada", "doing": "waiting for approval"}),
        json!({"type": "helper", "name": "wf_review", "doing": "Challenge: 5 of 7 agents"}),
        json!({"type": "agent", "name": "ada", "event": call("p", "read_file", json!({"path": "auth.py"}))}),
        json!({"type": "plans", "plans": [plan]}),
    ])
}

fn tally(passed: u32, failed: u32) -> Value {
    json!({"passed": passed, "failed": failed, "skipped": 0})
}

/// A goal that has just been set, and its baseline.
pub fn with_card() -> Scene {
    let terms = json!({"checks": ["pytest", "ruff check"], "found": ["pytest"], "protect": ["migrations/**"], "seconds": 3600.0});
    Scene::empty().after([
        goal(json!({"condition": "get the tests passing", "terms": terms, "reason": "", "parts": []})),
        json!({"type": "baseline", "command": "pytest", "exit_code": 1, "output": "", "tests": tally(41, 11)}),
        json!({"type": "baseline", "command": "ruff check", "exit_code": 0, "output": ""}),
        json!({"type": "tally", "check": "pytest", "tally": tally(48, 4)}),
    ])
}

pub fn long_diff() -> Value {
    let file = |path: &str| {
        let hunk =
            |at: u32| format!("@@ -{at},2 +{at},2 @@\n def check():\n-    return age > 60\n+    return age > 3600\n");
        format!("diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n{}", [9, 30, 99, 200].map(hunk).concat())
    };
    let text = ["auth/session.py", "auth/tokens.py", "docs/conf.py", "tests/test_auth.py"].map(file).concat();
    json!({"type": "output", "format": "diff", "text": text})
}

fn last_round(status: &str, reason: &str, tests_changed: &[&str]) -> Value {
    let before = json!({"command": "pytest", "exit_code": 1, "output": "", "tests": tally(41, 11)});
    let check = json!({"command": "pytest", "exit_code": 0, "output": "", "tests": tally(52, 0), "before": before});
    json!({"type": "gate", "number": 2, "status": status, "reason": reason, "checks": [check], "files": [], "file_count": 0, "tests_changed": tests_changed})
}

pub fn under_review() -> Scene {
    let reason = "this needs your review, because `pytest` fails with tests/test_auth.py as it was";
    Scene::working().after([
        last_round("paused", reason, &["tests/test_auth.py"]),
        goal(json!({"paused": true, "awaits_review": true})),
        json!({"type": "result", "status": "paused", "reason": reason}),
    ])
}

pub fn with_ending() -> Scene {
    let files = json!([[{"path": "auth/session.py", "kind": "changed"}, 12, 3]]);
    let notes = ["verified: the harness ran `pytest` (exit 0, 52 of 52 pass; before the work, exit 1, 41 of 52 pass)"];
    Scene::working().after([
        last_round("achieved", "All pass.", &[]),
        goal(json!({"active": false, "met": true, "reason": "All pass."})),
        json!({"type": "diffstat", "files": files, "file_count": 1, "added": 12, "removed": 3}),
        json!({"type": "result", "status": "achieved", "reason": "All pass.", "notes": notes}),
    ])
}
