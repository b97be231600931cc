//! Sessions that survive, and commands that don't.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn after_any_signal_the_session_goes_on_and_no_command_is_left() {
    for name in ["KILL", "TERM", "HUP", "INT"] {
        let mut rig = Rig::new();
        let child = rig
            .script([bash("echo remembered").thinking(), bash("sleep 600 & echo $! > pid; wait")], [])
            .start(&["/goal x"]);
        let pid = rig.wait_for_file("pid");
        assert_has(&rig.run(&["-c", "hi"]).err, &["is open in another goalgate"]);
        signal(child.id(), name);
        assert_eq!(Rig::finish(child).code, if name == "KILL" { -1 } else { 130 });
        until(|| "the command's end".into(), || (!is_alive(&pid)).then_some(()));

        rig.sh(&format!("printf '{{\"type\":\"assi' >> '{}'", rig.log().display()));
        assert_eq!(rig.run(&["-c", "/goal resume"]).ending(), ("achieved", 0));
        assert!(rig.results()[0].contains("remembered") && rig.results()[1].starts_with("Interrupted"));
        assert!(rig.worker()[2].mentions("signature"));
    }
}

#[test]
fn a_full_disk_stops_the_run_and_loses_no_more_than_its_end() {
    let mut rig = Rig::new();
    rig.endless((0..50).map(|n| bash(&format!("seq {n} 2000"))), []);
    let out = rig.sh(&format!("ulimit -f 64; {PROGRAM} '/goal x' || echo exit $?"));
    assert_has(&out, &["[goal] error: can't write the session log", "exit 1"]);
    assert_eq!(rig.script([], []).run(&["-c", "/goal resume"]).ending(), ("achieved", 0));
    assert!(rig.results()[0].ends_with("2000\n"));
}

#[test]
fn sessions_are_private_listed_deleted_and_never_downgraded() {
    let rig = Rig::new();
    rig.run(&["/goal first thing"]);
    let log = rig.log();
    let listing = rig.run(&["sessions"]).out;
    let (id, content) = (listing.split(' ').next().unwrap(), std::fs::read_to_string(&log).unwrap());
    assert_has(&listing, &["achieved", "first thing"]);
    assert_eq!(log.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let newer = content.replacen("\"version\":1", "\"version\":99", 1) + "torn";
    std::fs::write(&log, &newer).unwrap();
    assert_has(&rig.run(&["--resume", id, "hi"]).err, &["format 99", "upgrade"]);
    assert_eq!(std::fs::read_to_string(&log).unwrap(), newer);
    assert_eq!((rig.run(&["sessions", "delete", id]).code, log.parent().unwrap().exists()), (0, false));
}
