//! Finding sessions across all agents, and reading them.

pub mod dependents;
mod facts;
mod resolve;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;
use vac_adapters::{Adapter, Base, Beside, Held, Location, OpenFile, Openness, Session, Source};

pub use facts::{Facts, Filter};
pub use resolve::{at_path, pick, resolve};

use crate::draft::Draft;
use crate::files::real_path;
use crate::{Category, Error, OrFail, Result, Vac, text};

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
        OpenFile::log(&self.location.log).or_fail("read", &self.location.log)
    }

    /// A path that stands for the log, wherever the agent moves it.
    pub fn identity(&self) -> PathBuf {
        self.adapter.identity(&self.location)
    }

    pub fn bases(&self, file: &OpenFile) -> Result<Vec<Base>> {
        self.adapter.bases(&self.location, file).or_fail("read the history of", &self.location.log)
    }

    /// `file` after what it uses of its bases.
    pub fn with_bases(&self, file: &Arc<OpenFile>) -> Result<(Arc<dyn Source>, Beside)> {
        let bases = self.bases(file)?.into_iter().map(|base| (base.file as Arc<dyn Source>, base.used));
        let log = Draft::join(bases.chain([(file.clone() as _, file.whole())]));
        let beside = Beside { inherited: log.size() - file.size(), ..Beside::default() };
        Ok((log, beside))
    }

    /// Reads `log` as this session's, with the user's settings applied.
    pub fn read(&self, vac: &Vac, log: &dyn Source, beside: &Beside) -> Result<Session> {
        let mut session =
            self.adapter.read(&self.location, log, beside).or_fail("read", &self.location.log)?;
        session.context.window = vac.settings.context_window.unwrap_or(session.context.window);
        Ok(session)
    }

    pub fn load(&self, vac: &Vac) -> Result<Loaded> {
        self.load_from(vac, Arc::new(self.open()?))
    }

    pub fn load_from(&self, vac: &Vac, file: Arc<OpenFile>) -> Result<Loaded> {
        let (log, beside) = self.with_bases(&file)?;
        let session = self.read(vac, log.as_ref(), &beside)?;
        Ok(Loaded { openness: self.openness(vac, &session), file, log, session })
    }

    pub fn openness(&self, vac: &Vac, session: &Session) -> Openness {
        self.adapter.openness(&self.location, session, vac.host.now, &vac.processes)
    }

    /// Fails for a session that may be open, unless `forced` can make that safe.
    pub fn refuse_open(&self, openness: &Openness, forced: bool) -> Result<()> {
        let (state, evidence, can_force) = match openness {
            Openness::Closed => return Ok(()),
            Openness::Open(evidence) => ("is open", evidence, !self.adapter.keeps_log_open()),
            Openness::Unknown(evidence) => ("may be open", evidence, true),
        };
        let error = Error::new(Category::Open, format!("session {} {state}: {evidence}", self.location.id));
        let error =
            error.unchanged().hint("close it first, or add --copy to write the result as a new session");
        match can_force {
            true if forced => Ok(()),
            true => Err(error.hint("--force edits it anyway")),
            false => Err(error.hint("--force does not apply: the agent would lose what it writes next")),
        }
    }

    /// Takes the agent's own lock, where it has one.
    pub fn hold(&self, vac: &Vac) -> Result<Held> {
        match self.adapter.hold(&self.location, vac.host.now) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(Error::new(Category::Open, format!("session {} has just been opened", self.location.id)))
            }
            other => other.or_fail("lock", &self.location.log),
        }
    }

    pub fn size(&self) -> u64 {
        self.location.log.metadata().map_or(0, |metadata| metadata.len())
    }
}

pub struct Loaded {
    pub file: Arc<OpenFile>,
    /// What the session's spans refer to.
    pub log: Arc<dyn Source>,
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

/// Names a path in vac's own folder. Sessions go by path, since one id can be in several places.
pub fn key(path: &Path) -> String {
    blake3::hash(real_path(path).as_os_str().as_encoded_bytes()).to_hex()[..20].into()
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

/// The sessions that vac looks after.
pub fn discover<'a>(vac: &'a Vac, tool: Option<&str>) -> Result<Inventory<'a>> {
    let mut adapters = adapters(vac, tool)?;
    if let Some(why) = tool.and(adapters[0].only_advises()) {
        return Err(Error::usage(why));
    }
    adapters.retain(|adapter| adapter.only_advises().is_none());
    Ok(inventory(vac, &adapters))
}

fn inventory<'a>(vac: &Vac, adapters: &[&'a dyn Adapter]) -> Inventory<'a> {
    let mut inventory = Inventory::default();
    for &adapter in adapters {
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
    inventory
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
