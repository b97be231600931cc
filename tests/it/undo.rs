//! Checkpoints, `/undo`, and what file tools may write over.

use std::{collections::BTreeMap, time::Duration};

use crate::support::*;

fn undo(rig: &Rig) -> Ran {
    rig.run(&["-c", "--yes", "/undo"])
}

#[test]
fn each_request_is_undone_in_turn_and_a_later_edit_is_spared() {
    let mut rig = Rig::new();
    rig.script([bash("echo 1 > a; echo 1 > b")], []).run(&["first"]);
    rig.script([bash("echo 2 > a; echo 2 > c; echo 2 > d")], []).run(&["-c", "second"]);
    rig.script([bash("true")], []).run(&["-c", "nothing"]);
    rig.put("d", "mine\n");
    assert_has(&rig.run(&["-c", "/diff"]).out, &["-1\n+2", "b/c"]);
    assert_has(&undo(&rig).out, &["delete c", "changed again or no snapshot holds them: d", "To undo: /rewind 1003"]);
    assert_eq!(rig.sh("grep . ?"), "a:1\nb:1\nd:mine\n");
    undo(&rig);
    assert_eq!((rig.sh("grep -H . ?").as_str(), undo(&rig).code), ("d:mine\n", 2));
    rig.script([], []).run(&["-c", "/goal another"]);
    rig.run(&["-c", "--yes", "/rewind 1003"]);
    assert_eq!(rig.sh("grep . ?"), "a:2\nb:1\nc:2\nd:mine\n");
}

#[test]
fn an_ignored_file_that_a_call_was_aimed_at_comes_back_and_the_users_own_save_stays() {
    let mut rig = Rig::new();
    rig.sh("echo own > .gitignore; mkdir own; echo mine | tee own/a own/b");
    let saved = rig.work.join("saved");
    let user_saves = computed(move |_| {
        let tick = || std::thread::sleep(Duration::from_millis(20));
        tick();
        std::fs::write(&saved, "mine\n").unwrap();
        tick();
        bash("sed -i s/mine/no/ own/b")
    });
    rig.script([call("read_file", json!({"path": "own/a"})), write("own/a", "no"), user_saves], []).run(&["go"]);
    undo(&rig);
    assert_eq!(rig.sh("cat own/* saved"), "mine\nmine\nmine\n");
}

#[test]
fn what_was_only_moved_from_an_ignored_place_stays() {
    let mut rig = Rig::new();
    rig.sh("echo data > .gitignore; mkdir data; echo precious > data/results");
    rig.script([bash("mv data datasets; mv README.md renamed; touch new")], []).run(&["go"]);
    undo(&rig);
    assert_eq!(rig.sh("ls; cat datasets/results"), "README.md\ndatasets\nprecious\n");
}

#[test]
fn modes_empty_folders_and_a_submodules_link_come_back() {
    let mut rig = Rig::new();
    rig.sh("mkdir logs own sub; echo k > own/k; echo g > g; echo x > out; chmod 700 own; chmod 640 g; echo 'gitdir: ../x' > sub/.git");
    let listing = "find . -path ./.git -prune -o -printf '%p %y %m\\n' | sort";
    let before = rig.sh(listing);
    let mess = "rm -r own g sub out; echo x > logs/a; mkdir -p new/deep; chmod 600 README.md; mkdir -p out/__pycache__; echo x > out/__pycache__/a";
    rig.script([bash(mess)], []).run(&["--yes", "go"]);
    undo(&rig);
    rig.sh("rm -r out.displaced-1");
    assert_eq!(rig.sh(listing), before);
}

#[test]
fn a_large_untracked_file_is_watched_and_never_stored_or_touched() {
    let mut rig = Rig::new();
    rig.sh("truncate -s 11M old.db");
    let ran = rig.script([bash("truncate -s 11G new.img; echo x >> old.db; echo x > README.md")], []).run(&["/goal x"]);
    assert_has(&ran.err, &["watched but not stored for undo: old.db", "not stored for undo: new.img"]);
    assert_eq!(rig.judge()[0].facts()["files"], json!(["changed README.md", "added new.img", "changed old.db"]));
    assert_has(&undo(&rig).out, &["no snapshot holds them: new.img, old.db"]);
    assert_eq!(
        rig.sh("cat README.md; find . -size +10M | wc -l; du -sm ~/.local/share/goalgate | cut -f1"),
        "scratch\n2\n1\n"
    );
}

#[test]
fn what_git_holds_is_borrowed_exactly_and_outlives_its_repository() {
    let mut rig = Rig::new();
    rig.put(".gitattributes", "*.txt text\n");
    rig.sh("mkdir many; for n in $(seq 400); do echo $n > many/file-$n; done; printf 'a\\r\\n' > crlf.txt; echo KEY=1 > .env; sleep 0.02");
    rig.sh("git add -A 2>/dev/null; git commit -qm many; echo edited > many/file-1");
    let listing = "cat crlf.txt .env many/* | cksum";
    let before = rig.sh(listing);
    rig.script([bash("echo no | tee crlf.txt many/*")], []).run(&["go"]);
    assert_ne!(rig.sh("find ~/.local/share/goalgate -type f -links 2 | wc -l"), "0\n");
    rig.sh("rm -rf .git/objects/??");
    undo(&rig);
    assert_eq!(rig.sh(listing), before);
}

#[test]
fn a_file_is_written_over_only_if_it_was_seen_or_can_come_back() {
    let mut rig = Rig::new();
    rig.put(".gitignore", "*.local\n");
    rig.put("notes.local", "mine");
    rig.put("run.ps1", "\u{feff}a\r\nb\r\n");
    rig.put("latin", b"caf\xe9");
    rig.sh("echo x > fixed; chmod 444 fixed; echo x > one; ln one two; sleep 0.02");
    let read = call("read_file", json!({"path": "notes.local"}));
    let calls = [
        write("notes.local", "1"),
        read,
        write("notes.local", "2"),
        bash("echo x > made.local"),
        write("made.local", "3"),
    ];
    let others =
        [write("run.ps1", "c\n"), write("latin", "café"), write("fixed", ""), write("one", "y"), write("~/out", "")];
    let results = rig.results_of(&[], calls.into_iter().chain(others));
    let expected = [
        "read it first",
        "mine",
        "Wrote",
        "exit_code=0",
        "Wrote",
        "Wrote",
        "isn't UTF-8",
        "read-only",
        "Wrote",
        "outside",
    ];
    results.iter().zip(expected).for_each(|(result, expected)| assert_has(result, &[expected]));
    assert_eq!(rig.sh("cat run.ps1 two"), "\u{feff}c\r\ny");
}

#[test]
fn the_home_folder_takes_no_goal_and_has_no_undo() {
    let mut rig = Rig::new();
    rig.work = rig.home.clone();
    assert_has(&rig.run(&["/goal x"]).err, &["can't be set in the home folder"]);
    let ran = rig.script([write("note", "x"), write(".config/goalgate/settings.json", "{}")], []).run(&["--yes", "go"]);
    assert_has(&ran.err, &["There is no /undo here", "one of goalgate's own folders"]);
}

#[test]
fn only_a_person_may_rewind_under_another_goalgate() {
    let mut rig = Rig::new();
    rig.script([bash("touch a")], []).run(&["go"]);
    let first = rig.log().parent().unwrap().file_name().unwrap().to_str().unwrap().to_owned();
    let other = rig.script([bash("echo $$ > pid; sleep 600")], []).start(&["go"]);
    rig.wait_for_file("pid");
    assert_has(&rig.run(&["--resume", &first, "--yes", "/undo"]).err, &["another goalgate is working in this folder"]);
    signal(other.id(), "TERM");
    Rig::finish(other);
    assert_eq!(rig.run(&["--resume", &first, "--yes", "/undo"]).code, 0);
}

const PLACES: [&str; 6] = ["a", "b", "d/a", "d/e/b", "f/a", "own/a"];

/// The user's writes, the worker's, rewinds, undos and kills, in any order. `own/` is ignored, and the worker only moves it.
#[test]
fn no_byte_of_the_users_is_ever_beyond_recovery() {
    let base: u64 = std::env::var("GOALGATE_TEST_SEED").ok().and_then(|seed| seed.parse().ok()).unwrap_or(1);
    for seed in base..base + 6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::new();
        rig.put(".gitignore", "/own\n");
        rig.run(&["/goal first"]);
        let mut users = BTreeMap::new();
        let mut wanted = Vec::new();
        let mut story = Vec::new();
        for step in 0..14 {
            let place = PLACES[random.usize(..PLACES.len())];
            let other = PLACES[random.usize(..PLACES.len() - 1)];
            let line = match random.u8(..10) {
                0..4 => {
                    // What the user writes over, the user has given up.
                    let given_up = rig.get(place);
                    wanted.retain(|text| Some(text) != given_up.as_ref());
                    users.retain(|_, text| Some(&*text) != given_up.as_ref());
                    rig.put(place, format!("user-{step}-"));
                    wanted.extend(users.insert(place, format!("user-{step}-")));
                    story.push(format!("the user writes {place}"));
                    // Files are told apart by when they were born, on a coarse clock.
                    std::thread::sleep(Duration::from_millis(20));
                    continue;
                }
                4..7 => {
                    let commands = [
                        format!("rm -rf {other}"),
                        "rm -rf d".into(),
                        format!("mv -n {place} {other}"),
                        format!("mv own moved-{step}"),
                    ];
                    let command = &commands[random.usize(..commands.len())];
                    let work = [bash(command), write(other, "by the worker")];
                    story.push(format!("the worker runs {command}, and writes {other}"));
                    rig.endless(work, []);
                    if random.bool() { "/goal next" } else { "go" }.to_owned()
                }
                7 => "/undo".into(),
                8 => "/rewind 0".into(),
                _ => format!("/rewind {}", random.u32(1001..1005)),
            };
            let mut child = rig.start(&["-c", "--yes", &line]);
            story.push(line);
            if random.u8(..3) == 0 {
                std::thread::sleep(Duration::from_millis(random.u64(..80)));
                child.kill().unwrap();
                story.push("killed".into());
            }
            Rig::finish(child);
        }
        wanted.extend(users.into_values());
        for checkpoint in 1001..1030 {
            let there = rig.sh("grep -rh user- . --exclude-dir=.git || true");
            wanted.retain(|text| !there.contains(text));
            if wanted.is_empty() {
                break;
            }
            rig.run(&["-c", "--yes", &format!("/rewind {checkpoint}")]);
        }
        assert!(wanted.is_empty(), "seed {seed} lost {wanted:?}: {story:#?}");
    }
}

#[test]
fn a_goal_in_an_empty_folder_can_be_undone() {
    let mut rig = Rig::new();
    rig.sh("rm -rf .git README.md");
    assert_eq!(rig.script([bash("touch made")], []).run(&["/goal it is made"]).ending(), ("achieved", 0));
    assert_eq!((rig.run(&["-c", "--yes", "/undo"]).code, rig.get("made")), (0, None));
}
