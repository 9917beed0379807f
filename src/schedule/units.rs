//! The text that each scheduler reads. Every word of the command stays one word in it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text;

pub const LAUNCHD_LABEL: &str = "vac.archive";
pub const CRON_MARK: &str = "# vac schedule";
/// Around noon, when a laptop is most likely on.
const HOUR: u64 = 12;
const MINUTE: u64 = 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Interval {
    Hours(u64),
    /// Counted from the first of each month.
    Days(u64),
    Week,
}

impl Interval {
    pub fn parse(text: &str) -> Result<Self, String> {
        let named = [
            ("hourly", "1h"),
            ("daily", "1d"),
            ("weekly", "7d"),
            ("hour", "1h"),
            ("day", "1d"),
            ("week", "7d"),
        ];
        let seconds = text::parse_duration(
            named.iter().find(|(name, _)| *name == text).map_or(text, |(_, duration)| duration),
        )?
        .as_secs();
        match (seconds % 3600, seconds / 3600) {
            (0, 168) => Ok(Self::Week),
            (0, hours @ 1..24) => Ok(Self::Hours(hours)),
            (0, hours @ 24..=720) if hours % 24 == 0 => Ok(Self::Days(hours / 24)),
            _ => Err("expected whole hours up to 23h, or whole days up to 30d".into()),
        }
    }

    pub fn duration(self) -> Duration {
        Duration::from_secs(match self {
            Self::Hours(hours) => hours * 3600,
            Self::Days(days) => days * 86_400,
            Self::Week => 7 * 86_400,
        })
    }
}

pub fn systemd_service(command: &[String]) -> String {
    let quote = |word: &String| {
        format!(
            "\"{}\"",
            word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$")
        )
    };
    let command: Vec<_> = command.iter().map(quote).collect();
    format!(
        "[Unit]\nDescription=Archive old coding-agent sessions\n\n[Service]\nType=oneshot\nExecStart={}\n",
        command.join(" ")
    )
}

pub fn systemd_timer(every: Interval) -> String {
    let calendar = match every {
        Interval::Hours(hours) => format!("*-*-* 00/{hours}:{MINUTE}:00"),
        Interval::Days(1) => format!("*-*-* {HOUR}:{MINUTE}:00"),
        Interval::Days(days) => format!("*-*-01/{days} {HOUR}:{MINUTE}:00"),
        Interval::Week => format!("Mon *-*-* {HOUR}:{MINUTE}:00"),
    };
    format!(
        "[Unit]\nDescription=Archive old coding-agent sessions\n\n[Timer]\nOnCalendar={calendar}\nPersistent=true\n\n[Install]\nWantedBy=timers.target\n"
    )
}

/// By the calendar, since launchd makes up for such a run after the machine has slept.
pub fn launchd_agent(command: &[String], every: Interval) -> Result<String, plist::Error> {
    let times: Vec<Vec<(&str, u64)>> = match every {
        Interval::Hours(hours) => (0..24).step_by(hours as usize).map(|hour| vec![("Hour", hour)]).collect(),
        Interval::Days(1) => vec![vec![("Hour", HOUR)]],
        Interval::Days(days) => {
            (1..=31).step_by(days as usize).map(|day| vec![("Day", day), ("Hour", HOUR)]).collect()
        }
        Interval::Week => vec![vec![("Weekday", 1), ("Hour", HOUR)]],
    };
    let times: Vec<std::collections::BTreeMap<_, _>> =
        times.into_iter().map(|time| time.into_iter().chain([("Minute", MINUTE)]).collect()).collect();
    let agent = plist::Dictionary::from_iter([
        ("Label", LAUNCHD_LABEL.into()),
        ("ProgramArguments", plist::to_value(&command)?),
        ("StartCalendarInterval", plist::to_value(&times)?),
        ("ProcessType", "Background".into()),
    ]);
    let mut xml = Vec::new();
    plist::to_writer_xml(&mut xml, &agent)?;
    Ok(String::from_utf8_lossy(&xml).into_owned() + "\n")
}

pub fn cron_line(command: &[String], every: Interval) -> String {
    let times = match every {
        Interval::Hours(hours) => format!("{MINUTE} */{hours} * * *"),
        Interval::Days(1) => format!("{MINUTE} {HOUR} * * *"),
        Interval::Days(days) => format!("{MINUTE} {HOUR} */{days} * *"),
        Interval::Week => format!("{MINUTE} {HOUR} * * 1"),
    };
    // cron ends the command at a bare percent sign. Outside the quotes, its escape means the same
    // to the shell, whether or not this cron removes the backslash.
    let quote =
        |word: &String| word.split('%').map(|part| text::command([part])).collect::<Vec<_>>().join("\\%");
    format!("{times} {} {CRON_MARK}", command.iter().map(quote).collect::<Vec<_>>().join(" "))
}
