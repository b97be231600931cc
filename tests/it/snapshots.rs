//! Snapshots, `/diff` and `/rewind`.

use crate::support::*;

const TREE: &str = "find . -name .git -prune -o -type l -exec ls -d {} + -o -type f -exec cksum {} + | sort
    find . -name .git -prune -o -type f -perm -100 -print";

#[test]
fn a_rewind_is_exact_and_can_be_undone() {
    let mut rig = Rig::new();
    rig.put(".gitattributes", "* text=auto filter=spy\n");
    rig.put("crlf.txt", "a\r\nb\r\n");
    rig.put("odd \"名\"\n.bin", [0, 255]);
    rig.sh("echo '*.log' > .gitignore; echo kept > tracked.log; git add -f tracked.log; ln -s crlf.txt link");
    rig.sh("mkdir dir; echo x > dir/f; echo x > run; chmod +x run");
    rig.sh("git init -q nested; echo inner > nested/file; git config filter.spy.clean 'touch ../spied; cat'");
    let before = rig.sh(TREE);
    let index = rig.sh("cksum .git/index; git for-each-ref");
    let mess = "for f in crlf.txt odd* tracked.log nested/file; do echo no > \"$f\"; done
        rm -r link dir; echo x > dir; chmod -x run; mkdir new; echo x > new/f";
    rig.script([bash(mess)], []).run(&["--yes", "/goal x"]);
    let after = rig.sh(TREE);

    assert_eq!((rig.run(&["-c", "/rewind 0"]).code, rig.sh(TREE)), (2, after.clone()));
    assert_has(
        &rig.run(&["-c", "--yes", "/rewind 0"]).out,
        &["delete new/f", "overwrite crlf.txt", "Commits stay", "/rewind 1002"],
    );
    assert_eq!(rig.sh(TREE), before);
    rig.run(&["-c", "--yes", "/rewind 1002"]);
    assert_eq!((rig.sh(TREE), rig.sh("cksum .git/index; git for-each-ref"), rig.get("../spied")), (after, index, None));
    rig.run(&["-c", "next"]);
    assert!(rig.worker().last().unwrap().mentions("rewound the files to round 0"));
}

#[test]
fn ignore_rules_are_those_of_round_zero_and_keys_are_never_stored() {
    let mut rig = Rig::new();
    rig.put(".gitignore", "*.log\n");
    let work = "echo hidden.txt > .gitignore; echo x | tee hidden.txt a.log .env .git/hooks/pre-commit
        mkdir __pycache__; echo x > __pycache__/a";
    rig.script([bash(work)], []).run(&["--no-sandbox", "/goal x"]);
    assert_eq!(
        rig.judge()[0].facts()["files"],
        json!(["added .git/hooks/pre-commit", "changed .gitignore", "added hidden.txt"])
    );
    let diff = rig.run(&["-c", "/diff"]).out;
    assert!(diff.contains("+hidden.txt") && !diff.contains(".env") && !diff.contains("a.log"), "{diff}");
}

#[test]
fn a_plain_folder_works_and_a_machine_without_git_says_so() {
    let mut rig = Rig::new();
    std::fs::rename(rig.work.join(".git"), rig.root.join("moved")).unwrap();
    rig.script([write("a", "1")], []).run(&["/goal x"]);
    assert_eq!(rig.judge()[0].facts()["files"], json!(["added a"]));

    rig.sh("ln -s \"$(command -v bash)\" ../../bin/bash");
    let path = rig.root.join("bin").display().to_string();
    let ran = rig.script([bash("echo 2 > a")], []).set("PATH", &path).run(&["/goal --protect a --rounds 1 x"]);
    assert_has(&ran.err, &["without snapshots (git is not on PATH)"]);
    assert_eq!(ran.ending(), ("limit", 4));
}

#[test]
fn from_a_subfolder_a_rewind_spares_the_shared_repository_and_the_users_ignored_files() {
    let mut rig = Rig::new();
    rig.sh(
        "mkdir sub; echo '*.db' > .gitignore; echo mine > sub/data.db; umask 077; echo key > sub/private; sleep 0.05",
    );
    rig.work.push("sub");
    rig.script([bash("git add -f data.db; rm private; echo x > ../.git/hooks/pre-commit")], []).run(&[
        "--yes",
        "--no-sandbox",
        "/goal x",
    ]);
    assert_eq!(rig.judge()[0].facts()["files"], json!(["added .git/hooks/pre-commit", "deleted private"]));
    rig.run(&["-c", "--yes", "/rewind 0"]);
    assert_eq!(rig.sh("cat ../.git/hooks/pre-commit data.db; stat -c %a private"), "x\nmine\n600\n");
}

#[test]
fn only_what_git_would_ignore_is_left_out() {
    let mut rig = Rig::new();
    rig.put(".gitignore", "*.out\n*.{a,b}\n");
    rig.sh("git init -q nested");
    rig.script([bash("touch top.out nested/kept.out kept.a 'literal.{a,b}'")], []).run(&["/goal x"]);
    assert_eq!(rig.judge()[0].facts()["files"], json!(["added kept.a", "added nested/kept.out"]));
}

#[test]
fn a_new_process_sees_changes_that_leave_a_files_own_times_alone() {
    let rig = Rig::new();
    rig.put("a/same-name", "one\n");
    rig.put("b/same-name", "two\n");
    // The stamp of a file that has only just been written isn't relied on.
    rig.sh("sleep 0.05");
    rig.run(&["/goal x"]);
    rig.sh("mv a c; mv b a");
    assert_has(&rig.run(&["-c", "/diff"]).out, &["-one\n+two", "b/same-name", "c/same-name"]);

    rig.sh("echo torn | tee ~/.local/share/goalgate/projects/*/snapshots.v1/*.stamps");
    rig.run(&["-c", "--yes", "/rewind 0"]);
    assert_eq!(rig.sh("ls; cat a/* b/*"), "README.md\na\nb\none\ntwo\n");
}

#[test]
fn goals_share_one_store_which_lets_go_of_a_deleted_sessions_files() {
    let mut rig = Rig::new();
    let store =
        "GIT_DIR=$(echo ~/.local/share/goalgate/projects/*/snapshots.v1) git cat-file --batch-all-objects --batch";
    rig.script([write("a", "the-first-secret")], []).run(&["/goal x"]);
    let first = rig.log();
    rig.sh("rm a");
    rig.script([write("b", "the-second")], []).run(&["/goal x"]);
    assert_eq!(rig.sh(&format!("{store} | grep -ac '^scratch'")), "1\n");

    rig.run(&["sessions", "delete", first.parent().unwrap().file_name().unwrap().to_str().unwrap()]);
    assert!(!rig.sh(store).contains("the-first-secret"));
    assert_has(&rig.run(&["-c", "/diff 1"]).out, &["+the-second"]);
}
