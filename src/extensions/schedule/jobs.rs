//! The scheduled prompts, and which of them are due. Durable ones are shared by a project's sessions.

use std::{io, path::PathBuf};

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::{
    store::shared::{self, Lease},
    text,
};

/// A repeat that is later than this was missed, and is skipped.
const GRACE: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub cron: String,
    pub prompt: String,
    pub recurring: bool,
    #[serde(skip, default = "stored")]
    pub durable: bool,
    pub next: Timestamp,
    /// The process that is delivering a one-shot. Should it die first, another will.
    #[serde(default)]
    pub taken_by: Option<String>,
}

fn stored() -> bool {
    true
}

#[derive(Default, Serialize, Deserialize)]
struct File {
    jobs: Vec<Job>,
}

pub fn next_firing(cron: &str, after: Timestamp) -> Result<Timestamp, String> {
    let bad = |error| format!("`{cron}` won't do ({error}). Give five fields: minute, hour, day, month, weekday.");
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        // As in Vixie cron, `0 1,13 * * *` is neither doubled nor skipped when the clocks change.
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let whole_second = Timestamp::from_second(after.as_second()).unwrap_or(after).to_zoned_datetime(TimeZone::system());
    let next = parser.parse(cron).and_then(|pattern| pattern.find_next_occurrence(&whole_second, false));
    Ok(next.map_err(bad)?.timestamp())
}

/// Which jobs a session fires.
#[derive(Clone, PartialEq, Eq)]
pub enum ScheduleScope {
    All,
    /// Only those that it made, by id.
    Own(Vec<String>),
}

impl ScheduleScope {
    fn covers(&self, job: &Job) -> bool {
        let is_ours = match self {
            Self::All => true,
            Self::Own(ids) => ids.contains(&job.id),
        };
        is_ours && job.taken_by.is_none()
    }
}

impl Job {
    pub fn describe(&self) -> String {
        let next = self.next.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M %Z").to_string();
        let repeat = if self.recurring { &self.cron } else { "once" };
        format!("next at {next} ({repeat}): {}", text::brief(&self.prompt, 200))
    }
}

pub struct Jobs {
    folder: PathBuf,
    lease: Option<Lease>,
    /// As of the last change, this session's own included.
    pub all: Vec<Job>,
    pub complaints: Vec<String>,
    pub fires: ScheduleScope,
}

impl Jobs {
    pub fn new(folder: PathBuf, fires: ScheduleScope) -> Self {
        Self { folder, lease: None, all: Vec::new(), complaints: Vec::new(), fires }
    }

    pub fn exist(&self) -> bool {
        !self.all.is_empty() || self.folder.join("jobs.json").exists()
    }

    /// Reads the durable jobs again, and writes them back if `work` changes them, all under the lock.
    pub fn change<T>(&mut self, work: impl FnOnce(&mut Vec<Job>, &str) -> T) -> io::Result<T> {
        let _lock = shared::lock(&self.folder)?;
        let path = self.folder.join("jobs.json");
        let before = shared::read::<File>(&path, &mut self.complaints)?.unwrap_or_default().jobs;
        let lease = match &self.lease {
            Some(lease) => lease,
            None => self.lease.insert(Lease::take(&self.folder)?),
        };
        let mut jobs: Vec<_> = before.iter().chain(self.all.iter().filter(|job| !job.durable)).cloned().collect();
        for job in &mut jobs {
            job.taken_by.take_if(|taker| *taker != lease.id && !Lease::is_held(&self.folder, taker));
        }
        let result = work(&mut jobs, &lease.id);
        let after = File { jobs: jobs.iter().filter(|job| job.durable).cloned().collect() };
        if after.jobs != before {
            shared::write(&path, &after)?;
        }
        self.all = jobs;
        Ok(result)
    }

    /// Those that this process must deliver now. No other will.
    pub fn take_due(&mut self, now: Timestamp) -> io::Result<Vec<Job>> {
        let fires = self.fires.clone();
        self.change(|jobs, lease| {
            let mut due = Vec::new();
            for job in jobs.iter_mut().filter(|job| job.next <= now && fires.covers(job)) {
                if !job.recurring || now.duration_since(job.next) <= GRACE {
                    due.push(job.clone());
                }
                if job.recurring {
                    job.next = next_firing(&job.cron, now).unwrap_or(Timestamp::MAX);
                } else {
                    job.taken_by = Some(lease.to_owned());
                }
            }
            due
        })
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.all.iter().filter(|job| self.fires.covers(job)).map(|job| job.next).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_of_two_sessions_fires_and_a_one_shot_outlives_its_takers_death() {
        let folder = tempfile::tempdir().unwrap();
        let [mut first, mut second] = [(); 2].map(|()| Jobs::new(folder.path().into(), ScheduleScope::All));
        let next = next_firing("*/5 * * * *", Timestamp::now()).unwrap();
        let job = |id: &str, recurring| Job {
            id: id.into(),
            cron: "*/5 * * * *".into(),
            prompt: "p".into(),
            recurring,
            durable: true,
            next,
            taken_by: None,
        };
        first.change(|jobs, _| jobs.extend([job("repeat", true), job("once", false)])).unwrap();
        let due = |jobs: &mut Jobs, minutes| {
            jobs.take_due(next + SignedDuration::from_mins(minutes))
                .unwrap()
                .into_iter()
                .map(|job| job.id)
                .collect::<Vec<_>>()
        };

        assert_eq!(
            (due(&mut first, -1).len(), due(&mut first, 0), due(&mut second, 0).len()),
            (0, vec!["repeat".into(), "once".into()], 0)
        );
        drop(first);
        assert_eq!((due(&mut second, 62), due(&mut second, 65)), (vec!["once".into()], vec!["repeat".into()]));
        assert!(next_firing("* * * * * *", next).is_err() && next_firing("0 0 30 2 *", next).is_err());
    }
}
