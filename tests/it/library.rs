//! A host that embeds a session.

use goalgate::{
    config::Settings,
    model::Models,
    protocol::{Activity, Event, Status},
    session::{AgentSession, Options},
};

use crate::support::*;

/// The settings come from the environment, so the host runs in a process of its own.
#[test]
fn a_hosts_background_work_defers_the_gate() {
    if std::env::var_os("IS_HOST").is_some() {
        return tokio::runtime::Runtime::new().unwrap().block_on(host());
    }
    let rig = Rig::new();
    let mut this_test = rig.command(std::env::current_exe().unwrap().to_str().unwrap());
    let output = this_test
        .args(["--exact", "library::a_hosts_background_work_defers_the_gate"])
        .env("IS_HOST", "1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        (rig.worker()[1].last_text().as_str(), rig.judge().len()),
        ("[Background task completed]\nCI is green", 1)
    );
}

async fn host() {
    let settings = Settings::load(".".as_ref()).unwrap();
    let mut session =
        AgentSession::start(settings.clone(), Models::from_settings(&settings), Options::default()).unwrap();
    let mut work = Some(session.begin_background_work("CI"));
    session.submit("/goal CI is green").unwrap();
    loop {
        match session.next_event().await.unwrap() {
            Event::Activity(Activity::Waiting) => session.submit_background_result(work.take().unwrap(), "CI is green"),
            Event::Result(outcome) => break assert_eq!((outcome.status, work.is_none()), (Status::Achieved, true)),
            _ => {}
        }
    }
    session.close().await;
}
