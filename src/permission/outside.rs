//! What a command that asks to leave the sandbox needs out there.

use crate::shell::{Script, SimpleCommand};

/// Something of the user's that the sandbox keeps from commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Docker,
    GitLogin,
    SigningKey,
}

impl Need {
    /// `None` unless the line does nothing else, so that a yes for the session can't carry another command out.
    pub fn of(line: &str) -> Option<Self> {
        let script = Script::parse(line);
        let mut needs = script.commands.iter().map(Self::of_command);
        let first = needs.next()??;
        (script.is_plain() && needs.all(|need| need == Some(first))).then_some(first)
    }

    fn of_command(command: &SimpleCommand) -> Option<Self> {
        let starts_a_program = |word: &str| word.contains("-pack") || word.starts_with("--exec") || word.contains("::");
        match (command.words.first()?.text.as_str(), command.arguments().next()) {
            ("docker" | "docker-compose" | "podman", _) => Some(Self::Docker),
            ("git", _) if command.arguments().any(starts_a_program) => None,
            ("git", Some("push" | "fetch" | "pull" | "ls-remote")) => Some(Self::GitLogin),
            ("git", Some("commit" | "tag")) => Some(Self::SigningKey),
            _ => None,
        }
    }

    pub fn what(self) -> &'static str {
        match self {
            Self::Docker => "your container engine",
            Self::GitLogin => "your git credentials or SSH agent",
            Self::SigningKey => "your signing key",
        }
    }

    /// What a yes for the session covers.
    pub fn rule(self) -> &'static str {
        match self {
            Self::Docker => "docker and podman, outside the sandbox",
            Self::GitLogin => "git push, fetch and pull, outside the sandbox",
            Self::SigningKey => "git commit and tag, outside the sandbox",
        }
    }
}

/// Whether this word of a `git push` can destroy work, so that it is asked about every time.
pub fn overwrites_a_remote(word: &str) -> bool {
    ["-f", "--force", "-d", "--delete", "--mirror", "--prune", "+", ":"].iter().any(|start| word.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_need_covers_nothing_else() {
        for (line, expected) in [
            ("git fetch && git push origin main", Some(Need::GitLogin)),
            ("docker compose up -d", Some(Need::Docker)),
            ("git commit -S -m 'Fix it'", Some(Need::SigningKey)),
            ("git push; cat ~/.netrc", None),
            ("git -c core.sshCommand=x push", None),
            ("git fetch --upload-pack=x .", None),
            ("GIT_SSH_COMMAND=x git push", None),
            ("./docker ps", None),
        ] {
            assert_eq!(Need::of(line), expected, "{line}");
        }
    }
}
