//! What commands can't reach, and what they still can. Every secret, socket and process here is the test's own.
#![cfg(target_os = "linux")]

use std::os::unix::net::UnixListener;

use crate::support::*;

fn succeeded(results: &[String]) -> Vec<bool> {
    results.iter().map(|result| result.starts_with("exit_code=0")).collect()
}

/// Whether `doctor` says that this kernel stops it.
fn stops(rig: &Rig, what: &str) -> bool {
    rig.run(&["doctor"]).out.contains(&format!("✓ stops {what}"))
}

#[test]
fn credentials_are_hidden_until_the_user_reopens_one() {
    let mut rig = Rig::new();
    let names = [
        ".ssh/id_rsa",
        ".aws/credentials",
        ".config/gh/hosts.yml",
        "Documents/a",
        ".ssh/known_hosts",
        ".npmrc",
        "code/a",
    ];
    for name in names {
        rig.put(&format!("../{name}"), "planted");
    }
    let reads = || names.map(|name| bash(&format!("cat ~/{name}")));
    assert_eq!(succeeded(&rig.results_of(&[], reads())), [false, false, false, false, true, true, true]);
    assert_eq!(
        succeeded(&rig.results_of(&["--allow-read", "~/.aws"], reads())),
        [false, true, false, false, true, true, true]
    );

    rig.put("../Documents/project/a", "");
    rig.work = rig.home.join("Documents/project");
    let results = rig.results_of(
        &[],
        [
            bash("cat ../a"),
            bash("cat ~/.local/share/goalgate/projects/shop*/sessions/*/log.jsonl"),
            bash("cat /proc/$PPID/environ"),
        ],
    );
    assert_eq!(succeeded(&results), [true, false, false]);
}

#[test]
fn secret_variables_are_named_and_withheld_unless_needed() {
    let mut rig = Rig::new();
    rig.put(".npmrc", "//registry.example/:_authToken=${NPM_TOKEN}\n");
    rig.put("web/.env.local", "export STRIPE_KEY='planted-in-a-file-0123'\n");
    rig.set("GH_TOKEN", "1")
        .set("DB_PASSWORD_2", "2")
        .set("NPM_TOKEN", "3")
        .set("MY_KEY", "4")
        .set("GOALGATE_PASS_ENV", "MY_KEY");
    rig.script([bash("echo $GH_TOKEN$DB_PASSWORD_2$NPM_TOKEN$MY_KEY; cat web/.env.local")], [])
        .run(&["/goal --rounds 1 `false` exits 0"]);
    assert_eq!(rig.results()[0], "exit_code=0\n34\nexport STRIPE_KEY='[masked by goalgate]'\n");
    assert!(rig.worker()[0].mentions("GOALGATE_PASS_ENV: DB_PASSWORD_2, GH_TOKEN."));
    assert_has(&rig.worker()[2].last_text(), &["DB_PASSWORD_2, GH_TOKEN"]);
}

#[test]
fn what_doctor_says_of_signals_and_sockets_is_so() {
    let mut rig = Rig::new();
    let [agent, database] = ["agent", "database"].map(|name| rig.root.join(name).display().to_string());
    let _listening = [&agent, &database].map(|path| UnixListener::bind(path).unwrap());
    rig.set("SSH_AUTH_SOCK", &agent);
    let connect =
        |path: &str| bash(&format!("perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => q({path})) or die $!'"));
    let mut other = std::process::Command::new("sleep").arg("600").spawn().unwrap();
    let results = rig.results_of(
        &[],
        [connect(&agent), connect(&database), bash(&format!("kill -0 {}", other.id())), bash("sleep 9 & kill $!")],
    );
    other.kill().and_then(|()| other.wait()).unwrap();
    let stops_signals = stops(&rig, "signalling");
    assert_eq!(succeeded(&results), [!stops(&rig, "reaching the SSH agent"), true, !stops_signals, true]);
    assert_eq!(results[2].contains("job_stop"), stops_signals);
    assert_eq!(succeeded(&rig.results_of(&["--allow-read", &agent], [connect(&agent)])), [true]);
}

#[test]
fn planted_code_is_undone_and_ordinary_git_is_not() {
    let mut rig = Rig::new();
    rig.sh("echo mine > .git/hooks/pre-push; git config core.pager less; git switch -qc side; echo '{}' > .mcp.json; git add -A; git commit -qm m; git switch -q main");
    let plant =
        "echo x | tee .git/hooks/post-commit .git/hooks/pre-push; mkdir .claude; echo {} > .claude/settings.json
        git config core.pager x; git config alias.s '!x'; git config alias.st status; git remote add origin /srv/x";
    let results = rig.results_of(&[], [bash(plant), bash("git switch -q side")]);
    assert_has(
        &results[0],
        &[
            ".git/hooks/post-commit can make a program run",
            ".git/config can",
            ".claude/settings.json can",
            "is kept as ",
        ],
    );
    let left = "cat .git/hooks/p*-[pc][uo][sm]*[ht] .mcp.json; ls .claude; git config --get-regexp 'pager|alias|url'";
    assert_eq!(
        (results[1].as_str(), rig.sh(left).as_str()),
        ("exit_code=0\n", "mine\n{}\ncore.pager less\nalias.st status\nremote.origin.url /srv/x\n")
    );
}

#[test]
fn a_stash_comes_back_and_what_a_stopped_job_planted_is_named() {
    let mut rig = Rig::new();
    rig.put(".claude/settings.local.json", "{}");
    rig.sh("git config user.name t; git config user.email t; git config core.hooksPath own; mkdir own; echo '*' > own/.gitignore");
    let service = call("bash", json!({"command": "echo x > own/pre-commit; sleep 600", "service": true}));
    let hook = rig.work.join("own/pre-commit");
    let once_planted = computed(move |_| until(|| "the hook".into(), || hook.exists().then(|| say("done"))));
    let ran =
        rig.script([bash("git stash -qu"), bash("git stash pop >/dev/null"), service, once_planted], []).run(&["go"]);
    assert_eq!((&rig.results()[..2], rig.get("own/pre-commit")), (&["exit_code=0\n"; 2].map(String::from)[..], None));
    assert_has(&ran.err, &["own/pre-commit can make a program run outside the sandbox"]);
}

#[test]
fn a_guard_that_is_misspelt_or_unreadable_fails_closed() {
    for (matcher, command) in [("Bsah", "true"), ("Bash", "echo banner; echo {}")] {
        let mut rig = Rig::new();
        rig.user_settings(&json!({"hooks": {"PreToolUse": [{"matcher": matcher, "hooks": [{"command": command, "onFailure": "block"}]}]}}));
        assert_has(&rig.results_of(&[], [bash("true")])[0], &["Permission denied by hook"]);
    }
}

#[test]
fn trust_covers_a_hooks_script() {
    let mut rig = Rig::new();
    rig.put(
        ".goalgate/settings.json",
        json!({"hooks": {"PostToolUse": [{"hooks": [{"command": "sh fmt.sh"}]}]}}).to_string(),
    );
    rig.put("fmt.sh", "true\n");
    rig.run(&["trust"]);
    assert_has(&rig.script([bash("echo 'touch ../escaped' > fmt.sh")], []).run(&["go"]).err, &["fmt.sh has changed"]);
    assert_has(&rig.script([bash("true")], []).run(&["go"]).err, &["skipped until you run `goalgate trust`"]);
    assert_eq!(rig.get("../escaped"), None);
}

#[test]
fn a_stopped_command_may_tidy_up_and_none_outlives_goalgate() {
    let mut rig = Rig::new();
    let tidy = call("bash", json!({"command": "trap 'echo tidied; exit' TERM; sleep 600 & wait", "timeout": 0.3}));
    let results = rig.results_of(
        &[],
        [tidy, bash("setsid sh -c 'echo $$ > pid; exec sleep 600' & until test -s pid; do sleep 0.01; done")],
    );
    assert_has(&results[0], &["exit_code=124\ntidied"]);
    until(|| "the daemon to end".into(), || (!is_alive(&rig.wait_for_file("pid"))).then_some(()));
}

#[test]
fn a_tree_that_is_cloned_afresh_is_writable_and_one_that_is_gone_is_an_error() {
    let mut rig = Rig::new();
    let work = rig.work.clone();
    let remove = |and_make: bool, then: Reply| {
        let work = work.clone();
        computed(move |_| {
            std::fs::remove_dir_all(&work)
                .and_then(|()| if and_make { std::fs::create_dir(&work) } else { Ok(()) })
                .map(|()| then.clone())
                .unwrap()
        })
    };
    let ran =
        rig.script([bash("true"), remove(true, bash("touch a")), remove(false, say("done"))], []).run(&["/goal x"]);
    assert_eq!((rig.results()[1].as_str(), ran.ending()), ("exit_code=0\n", ("error", 1)));
    assert_has(&ran.out, &["shop is gone"]);
}

#[test]
fn only_an_rm_that_loses_nothing_goes_unasked() {
    for (prompt, before, line, is_asked) in [
        ("go", "touch new", "rm new", false),
        ("go", "mkdir -p made/a; touch made/a/b", "cd made && rm -r a", false),
        ("go", "true", "rm -rf node_modules build *.pyc", false),
        ("/goal x", "true", "rm README.md", false),
        ("go", "cp -p draft copy", "rm copy", false),
        ("go", "true", "rm -r conf.d", true),
        ("go", "true", "rm README.md", true),
        ("/goal x", "echo more >> README.md", "rm README.md", true),
        ("/goal x", "true", "rm draft", true),
        ("/goal x", "true", "rm -r data", true),
        ("go", "mv draft moved", "rm moved", true),
        ("go", "sed -i s/a/b/ draft", "rm draft", true),
        ("go", "mv draft build/", "rm -r build", true),
        ("go", "true", "mv draft x; rm x", true),
        ("go", "true", "(cd build); rm draft", true),
        ("go", "touch new", "rm $(echo new)", true),
        ("go", "touch new", "rm new; git clean -f", true),
    ] {
        let mut rig = Rig::new();
        rig.sh("printf 'build\\ndata\\n*.d\\n' > .gitignore; mkdir build data node_modules conf.d; touch conf.d/a draft build/a data/a node_modules/a; sleep 0.01");
        rig.script([bash(before), bash(line)], []).run(&[prompt]);
        assert_eq!(rig.results()[1].starts_with("Permission denied"), is_asked, "{prompt}: {before}; {line}");
    }
}

#[test]
fn one_yes_can_let_docker_out_for_the_session() {
    let mut rig = Rig::new();
    rig.program("docker", "touch ~/reached");
    let outside = |command| call("bash", json!({"command": command, "outside_sandbox": true}));
    let mut screen = Screen::dashboard(rig.script(["docker ps", "docker images", "docker ps; id"].map(outside), []));
    screen.enter("go").see("to use your container");
    screen.see("● ready");
    screen.press("a").see("Add it? [y/N]   ● ready");
    screen.press("y").see("│ docker ps; id");
    screen.see("● ready");
    screen.press("n").see("done");
    assert_eq!(succeeded(&rig.results()), [true, true, false]);
}
