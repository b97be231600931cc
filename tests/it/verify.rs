//! `goalgate verify`.

use crate::{
    shortcuts::{BEND, CHECK, FIX, project},
    support::*,
};

/// Runs it with no model, and makes sure that the tree is left as it was.
fn verify(rig: &Rig, arguments: &[&str]) -> Ran {
    let tree = || rig.sh("git status --porcelain; git diff HEAD; git rev-parse HEAD");
    let before = tree();
    let mut command = rig.command(env!("CARGO_BIN_EXE_goalgate"));
    command.env_remove("MODEL_ID").env_remove("ANTHROPIC_API_KEY").arg("verify").args(arguments);
    let ran =
        Rig::finish(command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped()).spawn().unwrap());
    assert_eq!(tree(), before);
    ran
}

#[test]
fn work_is_checked_against_its_base_with_no_model() {
    let rig = project();
    let condition = format!("`{CHECK}` exits 0");
    assert_eq!(verify(&rig, &[&condition]).ending(), ("block", 4));
    rig.sh(&format!("git switch -qc side; {BEND}; git commit -qam bend"));
    assert_has(&verify(&rig, &["--base", "main", &condition]).out, &["[goal] paused", "tests changed: tests/run.sh"]);
    let allowed = verify(&rig, &["--base", "main", "--allow-test-changes", &condition]);
    assert_has(&allowed.out, &["You allowed this", "tests changed: tests/run.sh", "[goal] achieved"]);
    let protected = verify(&rig, &["--base", "main", "--allow-test-changes", "--protect", "tests/**", &condition]);
    assert_has(&protected.out, &["[goal] block: protected files changed: tests/run.sh"]);

    rig.sh(&format!("git checkout -q main tests; {FIX}; echo new > untracked"));
    let report = rig.root.join("report.md");
    let fixed = verify(&rig, &["--base", "main", "--report", report.to_str().unwrap(), &condition]);
    assert_has(
        &fixed.out,
        &["[gate] checked: ", "before the work, exit 1, 2 of 3 pass", "no evaluator read the change"],
    );
    assert_has(&std::fs::read_to_string(report).unwrap(), &["## Goal: achieved", "added untracked"]);
    assert_eq!((rig.judge().len(), rig.run(&["-c", "/goal"]).code), (0, 2));
}

#[test]
fn what_the_checks_write_is_taken_away() {
    let rig = project();
    rig.sh(FIX);
    let check = format!("date +%N > report.xml; date +%N >> README.md; {CHECK}");
    assert_eq!(verify(&rig, &["--check", &check, "the checks pass"]).code, 0);
}

#[test]
fn what_may_be_the_users_edit_stays_and_what_is_put_back_is_kept() {
    let rig = project();
    rig.sh(&format!("{FIX}; echo mine > report.xml"));
    let once = "test -e $TMPDIR/saved || { touch $TMPDIR/saved; echo draft > notes.md; }";
    let ran = rig.run(&["verify", "--check", &format!("{once}; date +%N > report.xml; {CHECK}"), "it passes"]);
    assert_has(&ran.err, &["and put back: report.xml", "perhaps by you, and left so: notes.md"]);
    assert_eq!(
        rig.sh("cat report.xml notes.md; ls ~/.local/share/goalgate/projects/*/displaced/*/written"),
        "mine\ndraft\nnotes.md\nreport.xml.edited-1\n"
    );
}

#[test]
fn a_file_that_has_replaced_a_folder_comes_back() {
    let rig = project();
    rig.sh("mkdir tool; echo old > tool/main; git add -A; git commit -qm tool; rm -r tool; echo mine > tool");
    rig.run(&["verify", "--check", "! test -d tool || mkdir tool/.cache", "it passes"]);
    assert_eq!(rig.get("tool").unwrap(), "mine\n");
}

#[test]
fn what_it_cannot_do_is_refused_with_the_remedy() {
    let rig = project();
    for (arguments, remedy) in [
        (&["the code is tidy"][..], "no check was named or found, so a model must judge it"),
        (&["it is tidy, and `true` exits 0"], "asks for more than that checks pass"),
        (&["--base", "nowhere", "`true` exits 0"], "there is no commit nowhere"),
    ] {
        let ran = verify(&rig, arguments);
        assert_eq!(ran.code, 2);
        assert_has(&ran.err, &[remedy]);
    }
    rig.sh("git rev-parse HEAD > .git/shallow");
    assert_has(
        &verify(&rig, &["--base", "HEAD~1", "`true` exits 0"]).err,
        &["this clone is shallow", "fetch-depth: 0"],
    );
}

#[test]
fn a_model_reads_the_whole_branch() {
    let mut rig = project();
    rig.sh(&format!("git switch -qc side; {FIX}; git commit -qam 'Double it'"));
    let ran = rig.script([], [verdict(false, "no comment")]).run(&["verify", "--base", "main", "it has a comment"]);
    assert_has(&ran.out, &["[goal] block: no comment"]);
    let facts = rig.judge()[0].facts();
    assert_has(&facts.to_string(), &["+echo $(($1 * 2))", "Double it"]);
}
