//! Child processes that never outlive their owner, or goalgate.

use std::{
    io::{self, PipeWriter, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::Stdio,
    sync::OnceLock,
    time::Duration,
};

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group, setsid, test_kill_process_group};
use tokio::process::{Child, Command};

use crate::disk;

/// Reads `+PID` and `-PID` lines. The pipe closes only when goalgate is gone, however it went.
const WATCHER: &str = r#"trap '' INT TERM HUP
live=' '
while read -r line; do
  id=${line#?}
  case $line in
    +*) live="$live$id " ;;
    *) case $live in *" $id "*) live="${live%% "$id" *} ${live#* "$id" }" ;; esac ;;
  esac
done
for id in $live; do kill -s KILL -- "-$id"; done
for id in $live; do pkill -KILL -s "$id"; done"#;

fn watcher() -> Option<&'static PipeWriter> {
    static PIPE: OnceLock<Option<PipeWriter>> = OnceLock::new();
    let start = || {
        let (reader, writer) = io::pipe().ok()?;
        let mut command = std::process::Command::new("/bin/sh");
        command.args(["-c", WATCHER, "goalgate-watcher"]).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
        command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().ok()?;
        Some(writer)
    };
    PIPE.get_or_init(start).as_ref()
}

/// One write from the stack, since this also runs between fork and exec.
fn tell(mut watcher: &PipeWriter, sign: char, pid: Pid) {
    let mut line = io::Cursor::new([0; 16]);
    if writeln!(line, "{sign}{}", pid.as_raw_nonzero()).is_ok() {
        let _ = watcher.write(&line.get_ref()[..line.position() as usize]);
    }
}

/// A child that leads a session of its own, with no terminal. Dropping it kills the session.
pub struct ProcessTree {
    pub child: Child,
    leader: Option<Pid>,
}

pub fn spawn(mut command: Command) -> io::Result<ProcessTree> {
    let watcher = watcher();
    // The child registers itself, so that there is no moment at which it runs unwatched.
    let detach = move || {
        setsid()?;
        if let Some(watcher) = watcher {
            tell(watcher, '+', getpid());
        }
        Ok(())
    };
    // SAFETY: the closure makes system calls only; it takes no lock and doesn't allocate.
    let child = unsafe { command.pre_exec(detach) }.spawn()?;
    let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    Ok(ProcessTree { child, leader })
}

impl ProcessTree {
    /// Lets what an ended child left in the background go on, for as long as this is awaited.
    pub async fn outlast(self) {
        // An empty group's id may be given to a stranger, so it is let go promptly.
        while self.leader.is_some_and(|leader| test_kill_process_group(leader).is_ok()) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let Some(leader) = self.leader else { return };
        let _ = kill_process_group(leader, Signal::KILL);
        // `timeout` and job control put children in groups of their own.
        for pid in session_members(leader) {
            let _ = kill_process_group(pid, Signal::KILL);
            let _ = kill_process(pid, Signal::KILL);
        }
        if let Some(watcher) = watcher() {
            tell(watcher, '-', leader);
        }
    }
}

fn session_members(leader: Pid) -> impl Iterator<Item = Pid> {
    let entries = disk::entries(Path::new("/proc"));
    let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    // SAFETY: getsid only reads. rustix's wrapper assumes a non-zero answer, which kernel threads don't give.
    pids.filter(move |pid| unsafe { libc::getsid(pid.as_raw_nonzero().get()) } == leader.as_raw_nonzero().get())
}
