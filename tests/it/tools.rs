//! The base tools.

use crate::support::*;

#[test]
fn a_gigabyte_of_output_costs_little_memory_and_its_start_can_be_read() {
    let mut rig = Rig::new();
    let read_spill = computed(|request| {
        let result = blocks(request).last().unwrap()["content"].as_str().unwrap();
        call("read_file", json!({"path": result.lines().nth(1).unwrap().split(' ').rev().nth(1), "limit": 1}))
    });
    let flood = "echo first; yes 0123456789012345678901234567890123456789 | head -c 1000000000; echo last; exit 7";
    let mut child = rig.script([bash(flood), read_spill, say("done").stalled()], []).start(&["go"]);
    until(|| "the third request".into(), || rig.worker().get(2).cloned());
    assert!(peak_mib(child.id()).unwrap() < 80.0);
    child.kill().and_then(|()| child.wait()).unwrap();
    let results = rig.results();
    assert!(results[0].starts_with("exit_code=7\n") && results[0].ends_with("last\n") && results[0].len() <= 30_000);
    assert_eq!(results[1], "1\tfirst\n[There is more: read on with offset=2.]");
}

#[test]
fn a_command_takes_its_children_with_it() {
    let mut rig = Rig::new();
    let timed = call("bash", json!({"command": "echo early; sleep 600 & echo $! > a; wait", "timeout": 1}));
    let results = rig.results_of(&[], [timed, bash("cat; set -m; sleep 600 & echo $! > b; echo through; tty")]);
    assert_has(&results.concat(), &["exit_code=124\nearly\n[Timed out", "through\nnot a tty"]);
    for pid in ["a", "b"].map(|file| rig.wait_for_file(file)) {
        until(|| "the child's end".into(), || (!is_alive(&pid)).then_some(()));
    }
}

#[test]
fn an_edit_leaves_all_else_as_it_was() {
    let mut rig = Rig::new();
    rig.put("run.sh", "\u{feff}one\r\ntwo\r\ntwo\r\n");
    rig.sh("chmod 750 run.sh; ln -s run.sh link");
    let edit = |old, new| call("edit_file", json!({"path": "link", "old_text": old, "new_text": new}));
    assert_has(&rig.results_of(&[], [edit("two", "2"), edit("one\ntwo", "1\n2")])[0], &["2 matches"]);
    assert_eq!(
        (rig.get("run.sh").unwrap().as_str(), rig.sh("stat -c %a run.sh; readlink link").as_str()),
        ("\u{feff}1\r\n2\r\ntwo\r\n", "750\nrun.sh\n")
    );
}

#[test]
fn a_file_that_changed_unseen_is_not_overwritten() {
    let read = || call("read_file", json!({"path": "a/b"}));
    let mut rig = Rig::new();
    let results =
        rig.results_of(&[], [write("a/b", "1"), bash("echo 2 > a/b"), write("a/b", "3"), read(), write("a/b", "4")]);
    assert_has(&results[2], &["changed on disk"]);
    assert_eq!((results[3].as_str(), rig.get("a/b").unwrap().as_str()), ("1\t2\n", "4"));
}

#[test]
fn what_is_not_text_and_calls_that_are_wrong_each_get_an_answer() {
    let mut rig = Rig::new();
    rig.sh("mkfifo pipe; printf 'a\\0b' > binary");
    let reads = ["pipe", "binary", ".", "missing"].map(|path| call("read_file", json!({"path": path})));
    let all = reads
        .into_iter()
        .fold(call("nothing", json!({})).and(call("bash", json!({}))).and(call("bash", json!("ls"))), Reply::and);
    let expected = [
        "no tool called nothing",
        "missing field `command`",
        "not a JSON object",
        "pipe",
        "binary file",
        "folder",
        "No such file",
    ];
    for (result, part) in rig.results_of(&[], [all]).iter().zip(expected) {
        assert_has(result, &[part]);
    }
}

#[test]
fn searches_are_sorted_bounded_and_honour_gitignore() {
    let mut rig = Rig::new();
    rig.put(".gitignore", "ignored\n");
    for path in ["ignored/a.rs", "src/b.rs", "src/a.rs", "src/a.py"] {
        rig.put(path, "x\r\nneedle\r\n");
    }
    rig.put("z", "hay\n".repeat(500));
    let searches = [
        ("glob", json!({"pattern": "**/*.rs"})),
        ("grep", json!({"pattern": "needle$", "glob": "*.rs"})),
        ("grep", json!({"pattern": "hay"})),
    ];
    let results = rig.results_of(&[], searches.map(|(tool, input)| call(tool, input)));
    assert!(
        results[0].starts_with("src/a.rs\nsrc/b.rs\n[")
            && results[1].starts_with("src/a.rs:2:needle\nsrc/b.rs:2:needle\n[")
    );
    assert!(results[2].contains("z:200:hay\n[Only the first 200 are shown; narrow the search for the rest.]"));
}

#[test]
fn a_gitignore_above_the_repository_hides_nothing() {
    let mut rig = Rig::new();
    rig.put("../.gitignore", "*\n");
    let searches = [call("glob", json!({"pattern": "*.md"})), call("grep", json!({"pattern": "scratch"}))];
    assert_eq!(rig.results_of(&[], searches), ["README.md", "README.md:1:scratch"]);
}
