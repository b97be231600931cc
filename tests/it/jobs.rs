//! Background jobs and services.

use crate::support::*;

fn job(command: &str, is_service: bool) -> Reply {
    call("bash", json!({"command": command, "run_in_background": true, "service": is_service}))
}

#[test]
fn a_job_defers_the_gate_and_wakes_the_loop_once() {
    let mut rig = Rig::new();
    let child = rig
        .script([job("until [ -e go ]; do sleep 0.01; done; echo built-$((6*7)); exit 3", false), say("waiting")], [])
        .start(&["/goal x"]);
    until(|| "the second request".into(), || rig.worker().get(1).cloned());
    rig.put("go", "");
    assert_eq!((Rig::finish(child).ending(), rig.worker().len(), rig.judge().len()), (("achieved", 0), 3, 1));
    assert!(rig.worker()[2].last_text().starts_with("[Background task completed]\njob_1: until"));
    assert_eq!(rig.judge()[0].facts()["commands"][0]["exit_code"], 3);
}

#[test]
fn a_service_never_defers_and_can_be_read_and_stopped() {
    let mut rig = Rig::new();
    let by_id = |tool, id| call(tool, json!({"job_id": id}));
    let serve = job("echo listening; sleep 0.1; echo $$ > pid; exec sleep 600", true);
    let calls = [
        serve,
        job("sleep 600", false),
        bash("until [ -s pid ]; do sleep 0.01; done"),
        by_id("job_output", "job_1"),
        by_id("job_stop", "job_2"),
    ];
    assert_eq!(rig.script(calls, []).run(&["/goal x"]).ending(), ("achieved", 0));
    assert_eq!(rig.results()[3..], ["job_1 is running.\nlistening\n", "job_2 is stopped."]);
    until(|| "the service's end".into(), || (!is_alive(&rig.wait_for_file("pid"))).then_some(()));
}
