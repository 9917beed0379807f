//! Finding sessions across all agents, and reading them.

mod facts;
mod resolve;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rayon::prelude::*;
use vac_adapters::{Adapter, Beside, Location, OpenFile, Openness, Session, Source};

pub use facts::{Facts, Filter};
pub use resolve::{at_path, pick, resolve};

use crate::{Error, OrFail, Result, Vac, text};

/// A session that has been found but not yet read.
#[derive(Clone)]
pub struct Handle<'a> {
    pub adapter: &'a dyn Adapter,
    pub location: Location,
    /// The age at which the agent deletes it.
    pub retention: Option<Duration>,
    /// Whether its id alone would not find it.
    pub needs_path: bool,
}

impl Handle<'_> {
    /// What names the session on a command line.
    pub fn name(&self) -> String {
        if self.needs_path || self.location.id.starts_with('-') {
            self.location.log.display().to_string()
        } else {
            self.location.id.clone()
        }
    }

    /// `vac VERB SESSION ARGUMENTS...`, quoted for the shell.
    pub fn command(&self, verb: &str, arguments: &[&str]) -> String {
        text::command(["vac", verb, &self.name()].iter().chain(arguments))
    }

    pub fn open(&self) -> Result<OpenFile> {
        OpenFile::open(&self.location.log).or_fail("read", &self.location.log)
    }

    /// Reads `log` as this session's, with the user's settings applied.
    pub fn read(&self, vac: &Vac, log: &dyn Source, beside: &Beside) -> Result<Session> {
        let mut session =
            self.adapter.read(&self.location, log, beside).or_fail("read", &self.location.log)?;
        session.context.window = vac.settings.context_window.unwrap_or(session.context.window);
        Ok(session)
    }

    pub fn load(&self, vac: &Vac) -> Result<Loaded> {
        let file = self.open()?;
        let session = self.read(vac, &file, &Beside::default())?;
        Ok(Loaded { openness: self.openness(vac, &session), file, session })
    }

    pub fn openness(&self, vac: &Vac, session: &Session) -> Openness {
        self.adapter.openness(&self.location, session, vac.host.now, &vac.processes)
    }

    pub fn size(&self) -> u64 {
        self.location.log.metadata().map_or(0, |metadata| metadata.len())
    }
}

pub struct Loaded {
    pub file: OpenFile,
    pub session: Session,
    pub openness: Openness,
}

#[derive(Default)]
pub struct Inventory<'a> {
    pub sessions: Vec<Handle<'a>>,
    /// Sessions of which only side folders are left.
    pub orphans: Vec<Handle<'a>>,
    /// By agent.
    pub unreadable: Vec<(&'static str, PathBuf, io::Error)>,
}

/// The stores of one format, each once.
pub fn roots(vac: &Vac, adapter: &dyn Adapter) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    let roots = adapter.roots(&vac.host).into_iter().chain(vac.settings.extra_stores.iter().cloned());
    roots.filter(|root| seen.insert(real_path(root))).collect()
}

/// `path` without links, or as it is if it does not exist.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.into(),
    })
}

/// The formats of one agent, or of all.
pub fn adapters<'a>(vac: &'a Vac, tool: Option<&str>) -> Result<Vec<&'a dyn Adapter>> {
    let adapters: Vec<_> = vac
        .adapters
        .iter()
        .map(Box::as_ref)
        .filter(|adapter| tool.is_none_or(|tool| adapter.tool() == tool))
        .collect();
    if adapters.is_empty() {
        let mut known: Vec<_> = vac.adapters.iter().map(|adapter| adapter.tool()).collect();
        known.dedup();
        return Err(Error::usage(format!("unknown tool `{}`", tool.unwrap_or_default()))
            .hint(format!("choose from {}", known.join(", "))));
    }
    Ok(adapters)
}

/// Quoted for the shell.
pub fn resume_command(adapter: &dyn Adapter, id: &str, cwd: Option<&str>) -> String {
    let enter = cwd.map(|cwd| format!("{} && ", text::command(["cd", cwd])));
    enter.unwrap_or_default() + &text::command(adapter.resume_command(id))
}

pub fn discover<'a>(vac: &'a Vac, tool: Option<&str>) -> Result<Inventory<'a>> {
    let mut inventory = Inventory::default();
    for adapter in adapters(vac, tool)? {
        for root in roots(vac, adapter) {
            let (found, retention) = (adapter.discover(&root), adapter.retention(&root));
            let handle = |location| Handle { adapter, location, retention, needs_path: false };
            inventory.sessions.extend(found.sessions.into_iter().map(handle));
            inventory.orphans.extend(found.orphans.into_iter().map(handle));
            inventory
                .unreadable
                .extend(found.unreadable.into_iter().map(|(path, error)| (adapter.tool(), path, error)));
        }
    }
    let mut first_with_id = HashMap::new();
    let sessions = inventory.sessions.iter().enumerate();
    let twins: Vec<_> = sessions
        .filter_map(|(at, handle)| Some([first_with_id.insert(&handle.location.id, at)?, at]))
        .flatten()
        .collect();
    twins.into_iter().for_each(|at| inventory.sessions[at].needs_path = true);
    Ok(inventory)
}

/// Reads the sessions in parallel, and hands those that pass `filter` to `visit`.
pub fn survey<'a, T: Send>(
    vac: &Vac,
    handles: &[Handle<'a>],
    filter: &Filter,
    visit: impl Fn(&Handle<'a>, Facts, Result<Loaded>) -> Option<T> + Sync,
) -> Vec<T> {
    let sized = handles.par_iter().map(|handle| (handle.size(), handle));
    let mut sized: Vec<_> = sized.filter(|(size, _)| filter.admits_size(*size)).collect();
    // The largest go first, so that no core is left alone with one at the end.
    sized.sort_by(|(a_size, a), (b_size, b)| {
        b_size.cmp(a_size).then_with(|| a.location.id.cmp(&b.location.id))
    });
    let one = |(order, (size, handle)): (usize, &(u64, &Handle<'a>))| {
        let loaded = handle.load(vac);
        let facts = Facts::of(vac, handle, loaded.as_ref());
        vac.progress.advance(*size);
        Some((order, filter.admits(&facts).then(|| visit(handle, facts, loaded))??))
    };
    let total = sized.iter().map(|(size, _)| size).sum();
    let mut results: Vec<_> =
        vac.tracked("Reading", total, || sized.iter().enumerate().par_bridge().filter_map(one).collect());
    results.sort_unstable_by_key(|(order, _)| *order);
    results.into_iter().map(|(_, result)| result).collect()
}
