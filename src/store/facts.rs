//! The few facts about a session that listings and filters use.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use vac_adapters::{Kind, Openness, Session, modified};

use super::{Handle, Loaded};
use crate::files::real_path;
use crate::text::DAY;
use crate::{Error, Vac};

/// A session that its agent deletes within this many days is at risk.
const RISK_DAYS: f64 = 7.0;

#[derive(Clone, Serialize)]
pub struct Facts {
    pub id: String,
    pub tool: &'static str,
    pub path: String,
    pub size_bytes: u64,
    pub image_count: usize,
    pub active: bool,
    pub updated: Option<Timestamp>,
    pub title: Option<String>,
    pub cwd: Option<String>,
    pub age_days: f64,
    pub context_tokens: u64,
    pub context_estimated: bool,
    pub context_window: u64,
    /// `open`, `closed` or `unknown`.
    pub openness: &'static str,
    pub at_risk: bool,
    /// When the agent's own retention will delete it.
    pub deleted_in_days: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip)]
    pub parent: Option<String>,
    #[serde(skip)]
    pub age: Duration,
}

fn days(seconds: f64) -> f64 {
    (seconds / DAY.as_secs_f64() * 10.0).round() / 10.0
}

impl Facts {
    pub fn of(vac: &Vac, handle: &Handle, loaded: Result<&Loaded, &Error>) -> Self {
        let unread = Session::default();
        let session = loaded.map_or(&unread, |loaded| &loaded.session);
        let written = match loaded {
            Ok(loaded) => loaded.file.metadata.modified().ok().and_then(|time| time.try_into().ok()),
            Err(_) => modified(&handle.location.log),
        };
        let since = |time: Option<Timestamp>| {
            time.and_then(|time| vac.host.now.duration_since(time).try_into().ok()).unwrap_or(Duration::ZERO)
        };
        let updated = session.updated.or(written);
        let deleted_in_days =
            handle.retention.map(|retention| days(retention.saturating_sub(since(written)).as_secs_f64()));
        let openness = loaded.map_or("unknown", |loaded| match loaded.openness {
            Openness::Open(_) => "open",
            Openness::Closed => "closed",
            Openness::Unknown(_) => "unknown",
        });
        Self {
            id: handle.location.id.clone(),
            tool: handle.adapter.tool(),
            path: handle.location.log.to_string_lossy().into_owned(),
            size_bytes: loaded.map_or_else(|_| handle.size(), |loaded| loaded.file.metadata.len()),
            image_count: session.distinct(Kind::Image).count(),
            active: openness == "open",
            updated,
            title: session.title.clone(),
            cwd: session.cwd.clone(),
            age_days: days(since(updated).as_secs_f64()),
            context_tokens: session.context.tokens,
            context_estimated: session.context.estimated,
            context_window: session.context.window,
            openness,
            at_risk: !session.items.is_empty() && deleted_in_days.is_some_and(|days| days < RISK_DAYS),
            deleted_in_days,
            error: loaded.err().map(Error::to_string),
            parent: session.parent.clone(),
            age: since(updated),
        }
    }
}

#[derive(Clone, Default)]
pub struct Filter {
    pub tool: Option<String>,
    pub older_than: Option<Duration>,
    pub larger_than: Option<u64>,
    /// Takes in the folders below it.
    pub project: Option<PathBuf>,
}

impl Filter {
    pub fn admits_size(&self, size: u64) -> bool {
        self.larger_than.is_none_or(|limit| size > limit)
    }

    pub fn admits(&self, facts: &Facts) -> bool {
        self.admits_parts(facts.tool, facts.size_bytes, facts.age, facts.cwd.as_deref())
    }

    pub(crate) fn admits_parts(&self, tool: &str, size: u64, age: Duration, cwd: Option<&str>) -> bool {
        let is_inside = |project: &PathBuf| {
            cwd.map(Path::new)
                .is_some_and(|cwd| cwd.starts_with(project) || cwd.starts_with(real_path(project)))
        };
        self.tool.as_deref().is_none_or(|wanted| wanted == tool)
            && self.admits_size(size)
            && self.older_than.is_none_or(|limit| age > limit)
            && self.project.as_ref().is_none_or(is_inside)
    }
}
