//! The task graph, teammates, worktrees and schedules.

use std::collections::HashMap;

use crate::support::*;

/// A queue for each speaker. Afterwards each says "done", and the evaluator says yes.
fn cast(parts: impl IntoIterator<Item = (&'static str, Reply)>) -> Reply {
    let parts: HashMap<_, _> = [("judge", verdict(true, "yes"))].into_iter().chain(parts).collect();
    computed(move |request| parts.get(speaker(request).as_str()).cloned().unwrap_or(say("done")))
}

fn lines(replies: impl IntoIterator<Item = Reply>) -> Reply {
    queue(replies, say("done"))
}

/// A call whose `task_id` is the nth task that the conversation mentions.
fn on_task(tool: &'static str, nth: usize, input: Value) -> Reply {
    computed(move |request| {
        let mut input = input.clone();
        input["task_id"] = ids(request, "task_")[nth].as_str().into();
        call(tool, input)
    })
}

fn create(subject: &str) -> Reply {
    call("create_task", json!({"subject": subject}))
}

fn hire(name: &str, nth: usize, needs_plan: bool) -> Reply {
    on_task(
        "spawn_teammate",
        nth,
        json!({"name": name, "role": "coder", "prompt": "refactor", "require_plan": needs_plan}),
    )
}

fn said_to(rig: &Rig, name: &str) -> Request {
    rig.worker().into_iter().rfind(|request| speaker(&request.body) == name).unwrap()
}

fn refactor(module: &str) -> Reply {
    let commit = bash(&format!("git add -A && git -c user.name=t -c user.email=t commit -qm {module}"));
    let after_approval = lines([write(module, "new\n"), commit, on_task("complete_task", 0, json!({}))]);
    let before = queue(
        [write(module, "early\n"), call("submit_plan", json!({"plan": format!("Rewrite {module}.")}))],
        say("waiting"),
    );
    computed(
        move |request| if request.to_string().contains("approved]") { after_approval.clone() } else { before.clone() },
    )
}

/// Two tasks in worktrees of their own. The lead merges once both teammates have finished.
fn two_teammates(lead_reviews: bool) -> Reply {
    let worktrees =
        [on_task("create_worktree", 0, json!({"name": "a"})), on_task("create_worktree", 1, json!({"name": "b"}))];
    let opening = [create("auth"), create("cart")]
        .into_iter()
        .chain(worktrees)
        .chain([hire("ada", 0, true), hire("bo", 1, true)]);
    let merge = lines([bash("git -c user.name=t -c user.email=t merge -q --no-edit wt/a wt/b")]);
    let reacting = computed(move |request| {
        let is_reviewed = |id: &String| request.to_string().contains(&format!("\"request_id\":\"{id}\""));
        match ids(request, "req_").into_iter().find(|id| lead_reviews && !is_reviewed(id)) {
            Some(id) => call("review_plan", json!({"request_id": id, "approve": true})),
            None if request.to_string().matches("finished its turn").count() == 2 => merge.clone(),
            None => say("waiting"),
        }
    });
    cast([("lead", queue(opening, reacting)), ("ada", refactor("auth.py")), ("bo", refactor("cart.py"))])
}

const BOTH_DONE: &str = "/goal `grep -x new auth.py && grep -x new cart.py` exits 0";

#[test]
fn two_teammates_plan_work_in_worktrees_and_the_gate_verifies_the_merge() {
    let mut rig = Rig::new();
    assert_has(&rig.serve(two_teammates(true)).run(&[BOTH_DONE]).out, &["[gate] verified", "[goal] achieved"]);
    assert!(said_to(&rig, "ada").results()[0].starts_with("Refused") && rig.judge().len() == 1);

    assert_has(&rig.judge()[0].facts().to_string(), &["cd worktrees/a && git add"]);

    rig.sh("echo unsaved > \"$(git worktree list | grep wt/a | cut -d' ' -f1)/notes\"");
    assert_eq!(["/worktrees remove a", "/worktrees remove b"].map(|line| rig.run(&[line]).code), [2, 0]);
    assert_has(&rig.run(&["/worktrees"]).out, &["a: branch wt/a, 1 uncommitted change"]);
}

#[test]
fn the_user_can_approve_plans_in_the_team_view() {
    let mut rig = Rig::new();
    let mut screen = Screen::dashboard(rig.serve(two_teammates(false)));
    screen.enter(BOTH_DONE).see("ada waiting for approval");
    screen.see("bo waiting for approval");
    screen.press("\x14").see("Rewrite auth.py.");
    screen.press("a\x1b[B").see("Rewrite cart.py.");
    screen.press("a").see("Tasks 2/2");
    screen.press("q").see("Goal achieved");
}

#[test]
fn an_idle_teammate_claims_in_order_and_each_task_needs_its_own_plan() {
    let mut rig = Rig::new();
    let edge = computed(|request| {
        call("update_task", json!({"task_id": ids(request, "task_")[1], "addBlockedBy": [ids(request, "task_")[0]]}))
    });
    let review =
        || computed(|request| call("review_plan", json!({"request_id": ids(request, "req_")[0], "approve": true})));
    let after_plan = lines([review(), review()]);
    let waiting =
        computed(move |request| if ids(request, "req_").is_empty() { say("waiting") } else { after_plan.clone() });
    let lead = queue(
        [create("first"), create("second"), edge, on_task("claim_task", 1, json!({})), hire("ada", 0, true)],
        waiting,
    );
    let approved = lines([on_task("complete_task", 0, json!({})), say("one done"), write("second", "")]);
    let planning = queue([call("submit_plan", json!({"plan": "p"}))], say("waiting"));
    let ada = computed(
        move |request| if request.to_string().contains("approved]") { approved.clone() } else { planning.clone() },
    );
    assert_eq!(rig.serve(cast([("lead", lead), ("ada", ada)])).run(&["/goal x"]).code, 0);
    assert_has(&said_to(&rig, "lead").results().concat(), &["is blocked by", "is approved", "nothing changed"]);
    assert_has(&said_to(&rig, "ada").results().concat(), &["Unblocked: task_", "Refused: call submit_plan"]);
    assert_has(&rig.judge()[0].facts().to_string(), &["task, in_progress: second"]);
}

#[test]
fn unfinished_work_goes_back_after_a_shutdown_or_a_kill_and_a_bad_file_is_set_aside() {
    let mut rig = Rig::new();
    let shut_down = call("request_shutdown", json!({"teammate": "ada"}));
    rig.serve(cast([("lead", lines([create("job"), hire("ada", 0, false), shut_down]))])).run(&["go"]);
    assert!(said_to(&rig, "lead").mentions("has shut down. task_"));

    let list = || call("list_tasks", json!({}));
    let mut child =
        rig.script([list(), on_task("claim_task", 0, json!({})), say("never").stalled()], []).start(&["go"]);
    until(|| "the claim".into(), || rig.worker().get(2).cloned());
    assert_has(&rig.results_of(&[], [list()])[0], &["[in_progress; owner lead] job"]);
    child.kill().and_then(|()| child.wait()).unwrap();
    rig.sh("for d in ../.local/share/goalgate/projects/*/tasks; do echo '{' > $d/task_00000000.json; done");
    assert_has(&rig.script([list()], []).run(&["go"]).err, &["task_00000000.json can't be read", "set aside"]);
    assert_has(&rig.results()[0], &["[pending] job"]);
}

#[test]
fn a_broken_worktree_never_falls_back_to_the_main_folder() {
    let mut rig = Rig::new();
    rig.sh("git branch wt/taken");
    let make = |name| on_task("create_worktree", 0, json!({"name": name}));
    assert_has(
        &rig.results_of(&[], [create("job"), make("../x"), make("taken"), make("ok")]).concat(),
        &["won't do as a name", "is taken", "on the branch wt/ok"],
    );
    rig.sh("git worktree remove \"$(git worktree list | grep wt/ok | cut -d' ' -f1)\"");
    assert_has(
        &rig.results_of(&[], [call("list_tasks", json!({})), on_task("claim_task", 0, json!({}))])[1],
        &["missing or broken"],
    );
}

#[test]
fn a_teammates_answer_outlasts_later_news_and_its_jobs_end_with_it() {
    let mut rig = Rig::new();
    let go = rig.work.join("go");
    let job =
        |command, service| call("bash", json!({"command": command, "run_in_background": true, "service": service}));
    let ada = lines([
        job("echo $$ > pid; exec sleep 600", true),
        job("until [ -s pid -a -e go ]; do sleep 0.01; done", false),
        computed(move |_| std::fs::write(&go, "").map(|()| say("the findings")).unwrap()),
        say("noted"),
    ]);
    let gone = "while kill -0 $(cat pid) 2>/dev/null; do sleep 0.01; done";
    let afterwards = lines([call("request_shutdown", json!({"teammate": "ada"})), bash(gone)]);
    let waiting =
        computed(
            move |request| {
                if request.to_string().contains("finished its turn") { afterwards.clone() } else { say("waiting") }
            },
        );
    let lead = queue([call("spawn_teammate", json!({"name": "ada", "role": "r", "prompt": "look"}))], waiting);
    rig.serve(cast([("lead", lead), ("ada", ada)])).run(&["go"]);
    assert!(said_to(&rig, "lead").mentions("the findings\n\nnoted"));
    assert_eq!(said_to(&rig, "lead").results().last().unwrap(), "exit_code=0\n");
}

#[test]
fn mail_that_bounces_is_cut_off() {
    let reply_to = |to: &'static str| {
        computed(move |request| {
            if news(request).contains("[From") {
                call("send_message", json!({"to": to, "content": fastrand::u64(..).to_string()}))
            } else {
                say("done")
            }
        })
    };
    let mut rig = Rig::new();
    let lead = queue([call("spawn_teammate", json!({"name": "ada", "role": "r", "prompt": "ping"}))], reply_to("ada"));
    assert_eq!(rig.serve(cast([("lead", lead), ("ada", reply_to("lead"))])).run(&["go"]).code, 0);
    assert!(rig.worker().iter().any(|request| request.mentions("Not sent: 50 messages")));
}

#[test]
fn a_reminder_wakes_an_idle_dashboard_once_and_may_not_ask() {
    let mut rig = Rig::new();
    // A zone in which the next minute starts a few seconds from now.
    let offset = (117 - jiff::Timestamp::now().as_second() % 60) % 60;
    let remind = call("schedule_cron", json!({"cron": "* * * * *", "prompt": "stretch", "recurring": false}));
    rig.script([remind, say("set"), bash("rm README.md"), call("list_crons", json!({})), say("time to move")], [])
        .set("TZ", &format!("XXX-0:00:{offset:02}"));
    Screen::dashboard(&rig).enter("remind me in a minute").see("time to move");
    assert!(rig.worker()[2].last_text().ends_with("] stretch"));
    assert_has(&rig.results()[1..].concat(), &["nobody to ask", "No schedules."]);
}
