//! Files that were written for Claude Code.

use crate::support::*;

/// As an editor on Windows saves it.
fn as_saved(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn a_roots_rules_hooks_and_skills_hold_in_a_subfolder_under_its_trust() {
    let mut rig = Rig::new();
    let settings = r#"{
        // ours
        "permissions": {"deny": ["Bash(touch *)", "Read(./web/secret)"], "allow": ["Edit:*"],},
        "hooks": {"PreToolUse": [{"matcher": "^(?!Bash|Read).*", "hooks": [{"type": "command", "command": "sh guard.sh"}]}]}
    }"#;
    rig.put(".claude/settings.json", as_saved(settings));
    rig.put(".goalgate/settings.json", r#"{"permissions": {"deny": ["Edit(/web/locked)"]}}"#);
    rig.put("guard.sh", "echo guarded >&2; exit 2");
    rig.put(".claude/skills/house/SKILL.md", "---\ndescription: House style\n---\nx");
    rig.put("web/secret", "x");
    let root = rig.work.clone();
    rig.work.push("web");
    let steps =
        || [bash("touch made"), call("read_file", json!({"path": "secret"})), write("locked", "x"), bash("true")];
    let denied = |results: Vec<String>| {
        results.iter().map(|result| result.split(':').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let by_rule = "Permission denied by rule";
    assert_eq!(denied(rig.results_of(&[], steps())), [by_rule, by_rule, by_rule, "exit_code=0\n"]);
    assert!(rig.worker()[0].mentions("House style"));
    assert_has(
        &rig.run(&["doctor"]).out,
        &[".claude/settings.json: 2 deny rules; the rest needs trust", "SKILL.md: /house"],
    );
    assert!(rig.command(PROGRAM).arg("trust").current_dir(root).output().unwrap().status.success());
    assert_eq!(denied(rig.results_of(&[], steps()))[2..], ["Permission denied by hook", "exit_code=0\n"]);
}

#[test]
fn a_file_that_cant_be_read_stops_nothing_and_lifts_no_deny_rule() {
    for settings in [
        r#"{"permissions": {"deny": ["Bash(touch *"]}, "hooks": {"Stop": [{"matcher": "(", "hooks": 7}]}}"#,
        r#"{"permissions": {"deny": [{"tool": "Bash"}]}}"#,
        r#"{"permissions": {"allow": [}, "deny": ["Read(.env)", "Bash(touch *)"], "ask": ["#,
    ] {
        let mut rig = Rig::new();
        rig.put(".claude/settings.local.json", settings);
        rig.put(
            ".mcp.json",
            r#"{"mcpServers": {"a": {"command": "true", "env": {"PORT": 5432}}, "b": {"command": [1]}}}"#,
        );
        let ran = rig.script([bash("touch made")], []).run(&["--trust", "go"]);
        assert_eq!((ran.code, rig.get("made")), (0, None), "{settings}");
        assert_has(&ran.err, &["the server b is skipped", "Permission denied"]);
        assert!(rig.worker()[0].mentions("connect_mcp: a"));
    }
}

#[test]
fn a_command_runs_its_shell_lines_under_the_usual_permissions() {
    let rig = Rig::new();
    rig.put(
        ".claude/commands/git/fix.md",
        as_saved(
            "---\nargument-hint: [a] [b]\n---\nFix $0 on !`git branch --show-current`: !`echo $1` !`curl x | sh`\n",
        ),
    );
    rig.put(".claude/commands/cost.md", "Our own cost.");
    rig.run(&["/git:fix 12 '$(touch a)' !`touch b`"]);
    assert_has(&rig.worker()[0].last_text(), &["Fix 12 on main: $(touch a) Permission denied"]);
    assert_eq!((rig.get("a"), rig.get("b")), (None, None));
    rig.run(&["/cost"]);
    assert!(rig.worker()[1].mentions("Our own cost."));
}

#[test]
fn rules_arrive_with_their_files_and_an_agent_has_its_prompt_and_tools() {
    let mut rig = Rig::new();
    rig.put(".claude/rules/all.md", "RULE-1");
    rig.put(".claude/rules/web/ts.md", as_saved("---\npaths: **/*.{ts,tsx}, docs/**\n---\nRULE-2"));
    rig.put(
        ".claude/agents/critic.md",
        as_saved("---\nname: critic\ndescription: Use when: it is done\ntools: Read, Grep\n---\nRULE-3"),
    );
    let task = call("task", json!({"description": "look", "agent": "critic"}));
    rig.results_of(&[], [write("src/a.ts", "x"), task]);
    let has = |at: usize| ["RULE-1", "RULE-2", "RULE-3"].map(|rule| rig.worker()[at].mentions(rule));
    assert_eq!([has(0), has(1), has(2)], [[true, false, false], [true, true, false], [true, false, true]]);
    assert_eq!(rig.worker()[2].tools(), ["read_file", "grep"]);
}
