//! How the harness's messages to the worker begin, where a front end shows the same news in a way of its own.

/// The gate sends the worker back.
pub const STILL_ACTIVE: &str = crate::goal::STILL_ACTIVE;
/// The user goes on with the goal.
pub const RESUMED: &str = "[Goal resumed]";
/// The user has run `!command`.
pub const RAN_A_COMMAND: &str = "[The user ran a command]";
/// The user has put the files back.
pub const REWOUND: &str = "[The user rewound the files";
/// A reminder, which is for the worker alone.
pub const REMINDER: &str = "[Reminder]";
/// The date, the branch and the sandbox's limits.
pub const SURROUNDINGS: &str = "[Surroundings]";
/// A skill's instructions. They survive compaction.
pub const SKILL: &str = "[Skill ";
/// A folder's own instructions. They survive compaction.
pub const INSTRUCTIONS: &str = "[Instructions ";
