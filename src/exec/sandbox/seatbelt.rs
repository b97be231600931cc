//! macOS's Seatbelt. The profile is plain text, so it is built and tested on every system.

use std::{
    fmt::Write,
    io,
    path::{Path, PathBuf},
    process::Stdio,
    sync::OnceLock,
};

use tokio::process::Command;

use super::{Backend, FilePolicy, Network, Policy, Protection};

const PROGRAM: &str = "/usr/bin/sandbox-exec";

#[derive(Default)]
pub struct Seatbelt {
    works: OnceLock<bool>,
}

impl Backend for Seatbelt {
    fn enforces(&self, _: Protection) -> bool {
        *self.works.get_or_init(|| proves_itself().unwrap_or(false))
    }

    fn launch(&self, program: &str, policy: &Policy) -> io::Result<Command> {
        if policy.files.is_none() && policy.network == Network::Open {
            return Ok(Command::new(program));
        }
        let mut command = Command::new(PROGRAM);
        command.args(arguments(policy)).arg(program);
        Ok(command)
    }
}

/// A write inside must work, and one outside must fail.
fn proves_itself() -> io::Result<bool> {
    let scratch = tempfile::tempdir()?;
    let outside = scratch.path().canonicalize()?;
    let inside = outside.join("inside");
    std::fs::create_dir(&inside)?;
    let files = FilePolicy { writable: vec![inside.clone()], home: "/".into(), ..FilePolicy::default() };
    let mut command = std::process::Command::new(PROGRAM);
    command.args(arguments(&Policy { files: Some(files), network: Network::Open }));
    command.args(["/usr/bin/touch", "inside/mark", "mark"]).current_dir(&outside).stderr(Stdio::null()).status()?;
    Ok(inside.join("mark").exists() && !outside.join("mark").exists())
}

/// Paths go in as parameters, so that none can be read as a rule. A later rule overrides an earlier one.
fn arguments(policy: &Policy) -> Vec<String> {
    let mut arguments = Vec::new();
    let mut profile = String::from("(version 1)\n(allow default)\n");
    let mut rule = |profile: &mut String, action: &str, paths: &mut dyn Iterator<Item = &PathBuf>| {
        for path in paths {
            let name = format!("P{}", arguments.len());
            arguments.push(format!("-D{name}={}", path.canonicalize().as_ref().unwrap_or(path).display()));
            let _ = writeln!(profile, "({action} (subpath (param \"{name}\")))");
        }
    };
    if policy.network == Network::Closed {
        profile += "(deny network-outbound (remote ip))\n(deny network-inbound (local ip))\n";
    }
    if let Some(files) = &policy.files {
        // Each of these has another process act for the command.
        profile += "(deny appleevent-send lsopen job-creation)\n(deny signal)\n(allow signal (target same-sandbox))\n";
        profile += "(deny file-write*)\n(allow file-write* (regex #\"^/dev/(fd/|tty|pty)\"))\n";
        rule(&mut profile, "allow file-write*", &mut files.writable.iter());
        rule(&mut profile, "deny file-read-data file-write*", &mut files.hidden.iter());
        rule(&mut profile, "allow file-read-data", &mut files.revealed.iter());
        let is_inside_hidden = |path: &&PathBuf| files.hidden.iter().any(|hidden| Path::starts_with(path, hidden));
        rule(&mut profile, "allow file-read-data file-write*", &mut files.writable.iter().filter(is_inside_hidden));
        rule(&mut profile, "deny network-outbound", &mut files.closed_sockets.iter());
    }
    arguments.extend(["-p".to_owned(), profile]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_a_parameter_and_the_narrower_rule_comes_later() {
        let files = FilePolicy {
            writable: vec!["/w\") (allow default".into()],
            hidden: vec!["/h".into()],
            revealed: vec!["/h/skills".into()],
            ..FilePolicy::default()
        };
        let arguments = arguments(&Policy { files: Some(files), network: Network::Open });
        assert_eq!(arguments[..4], ["-DP0=/w\") (allow default", "-DP1=/h", "-DP2=/h/skills", "-p"]);
        let rules = "(allow file-write* (subpath (param \"P0\")))\n(deny file-read-data file-write* (subpath (param \"P1\")))\n\
                     (allow file-read-data (subpath (param \"P2\")))\n";
        assert!(arguments[4].ends_with(rules), "{}", arguments[4]);
    }

    #[test]
    fn it_is_off_unless_it_has_proved_itself() {
        assert_eq!(Seatbelt::default().enforces(Protection::Files), Path::new(PROGRAM).exists());
    }
}
