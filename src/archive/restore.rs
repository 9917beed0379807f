//! Brings sessions back. It never overwrites, and writes only where a session's own files belong.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use rayon::prelude::*;
use tempfile::TempPath;
use vac_adapters::{Adapter, Location, OpenFile};

use super::present::Present;
use super::{Archived, Catalog, Entry, Member, copy_hashed, for_each_member, lineage};
use crate::files::real_path;
use crate::journal::{self, COMPLETE, Fingerprint};
use crate::lock::Lock;
use crate::store::{self, arrival, roots};
use crate::{Category, Error, OrFail, Result, Vac, files, parallel};

/// A file system joins syncs that wait together into one.
const SYNCING_THREADS: usize = 32;

pub struct Restoration<'a> {
    pub archived: Archived,
    pub log: PathBuf,
    /// What is still to be written, or why the session cannot come back.
    pub outcome: Result<Files<'a>>,
}

pub struct Files<'a> {
    adapter: &'a dyn Adapter,
    location: Location,
    missing: Vec<(Member, PathBuf)>,
    folders: Vec<PathBuf>,
}

impl Files<'_> {
    pub fn bytes(&self) -> u64 {
        self.missing.iter().map(|(member, _)| member.content.size).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.missing.is_empty()
    }
}

/// With no `names`: all of `from`, or all archived sessions but those that have gone on in a store.
pub fn plan<'a>(
    vac: &'a Vac,
    names: &[String],
    from: Option<&Path>,
    admits: impl Fn(&Entry) -> bool,
) -> Result<Vec<Restoration<'a>>> {
    let mut all = match from {
        Some(archive) => Archived::all_in(vac, archive)?,
        None => Archived::latest(Catalog::new(vac).sessions().into()),
    };
    all.retain(|one| admits(&one.entry));
    let missing = |name| {
        Error::failed(format!("no archived session has the id `{name}`"))
            .hint("see them with `vac archive --list`, or name an archive with --from")
    };
    let id_of = |name| Ok(Archived::named(&all, name)?.ok_or_else(|| missing(name))?.entry.id.clone());
    let mut ids = names.iter().map(String::as_str).map(id_of).collect::<Result<Vec<_>>>()?;
    let present = Present::find(vac);
    let bases = all.iter().filter(|one| ids.contains(&one.entry.id)).flat_map(|one| &one.entry.bases);
    let is_gone = |id: &String| !present.has(id);
    ids.extend(bases.map(|base| base.id.clone()).filter(is_gone).collect::<Vec<_>>());
    all.retain(|one| {
        ids.is_empty()
            || ids.contains(&one.entry.id)
            || one.entry.parent.as_ref().is_some_and(|parent| ids.contains(parent))
    });
    let coming: HashSet<_> = all.iter().map(|one| one.entry.id.clone()).collect();
    let mut restorations: Vec<_> =
        all.into_par_iter().map(|archived| restoration(vac, archived, &present, &coming)).collect();
    restorations
        .retain(|one| from.is_some() || !names.is_empty() || one.outcome.is_ok() || !one.log.exists());
    Ok(restorations)
}

fn restoration<'a>(
    vac: &'a Vac,
    archived: Archived,
    present: &Present,
    coming: &HashSet<String>,
) -> Restoration<'a> {
    let entry = &archived.entry;
    let Some(adapter) = vac.adapter(&entry.layout) else {
        let error = Error::failed(format!("this version of vac does not know the format `{}`", entry.layout));
        return Restoration { log: entry.log.clone().into(), outcome: Err(error), archived };
    };
    // The archive's own word on the store counts only if that is one of today's.
    let roots = roots(vac, adapter);
    let root =
        roots.iter().find(|root| real_path(root) == real_path(entry.root.as_ref())).unwrap_or(&roots[0]);
    let location = Location { id: entry.id.clone(), log: root.join(&entry.log), root: root.clone() };
    let is_moved = |other: &&Location| {
        other.log != location.log && adapter.identity(other) == adapter.identity(&location)
    };
    let moved = present.named(adapter, root, &entry.id).find(is_moved);
    if let Some(Location { log, .. }) = moved {
        let error = Error::failed(format!("the session is in the store, as {}", log.display()));
        return Restoration { log: log.clone(), outcome: Err(error), archived };
    }
    let outcome = match archived.reachable {
        true => lineage::check_bases(adapter, root, entry, present, |id| coming.contains(id))
            .and_then(|()| files_of(vac, adapter, entry, location)),
        false => Err(Error::failed(format!(
            "its newest archive, {}, is not there or has changed",
            archived.archive.display()
        ))
        .hint("name an archive with --from; `vac archive --list --all` shows the older ones")),
    };
    Restoration { log: root.join(&entry.log), outcome, archived }
}

fn is_plain(path: &str) -> bool {
    !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}

fn files_of<'a>(vac: &Vac, adapter: &'a dyn Adapter, entry: &Entry, location: Location) -> Result<Files<'a>> {
    let root = &location.root;
    let astray = |path: &str| {
        Error::new(
            Category::Refused,
            format!("refused: the archive would write to `{path}`, which is not the session's own"),
        )
    };
    let place = |path: &String| {
        (is_plain(path) && is_plain(&entry.id) && adapter.owns(&entry.id, path.as_ref()))
            .then(|| root.join(path))
            .ok_or_else(|| astray(path))
    };
    place(&entry.log)?;
    let (own_key, mut missing) = (store::key(&adapter.identity(&location)), Vec::new());
    for member in &entry.journal {
        let parts = member
            .path
            .split_once('/')
            .filter(|(_, name)| is_plain(&member.path) && !name.contains('/') && name.ends_with(COMPLETE));
        let (key, name) = parts.ok_or_else(|| astray(&member.path))?;
        let path = journal::root(vac).join(if key == entry.journal_key { &own_key } else { key }).join(name);
        missing.extend((!path.exists()).then(|| (member.clone(), path)));
    }
    // The file by which the agent finds the session is listed first, and comes back last.
    for member in entry.files.iter().rev() {
        let path = place(&member.path)?;
        if path.symlink_metadata().is_err() {
            missing.push((member.clone(), path));
        } else if OpenFile::open(&path).and_then(|file| Fingerprint::of(&file)).ok().as_ref()
            != Some(&member.content)
        {
            let error = Error::failed(format!(
                "{} exists and differs, and a restore never overwrites",
                path.display()
            ));
            return Err(error.hint("move it away first, or unpack the archive with tar"));
        }
    }
    let folders = entry.folders.iter().map(place).collect::<Result<_>>()?;
    Ok(Files { adapter, location, missing, folders })
}

/// A session that fails has its `outcome` set, and stops no other.
pub fn apply(vac: &Vac, restorations: &mut [Restoration]) -> Result<()> {
    let missing = restorations.iter().flat_map(|one| &one.outcome).flat_map(|files| &files.missing);
    files::check_room(
        missing.map(|(member, path)| (path.as_path(), member.content.size.next_multiple_of(4096))),
    )
    .map_err(Error::unchanged)?;
    let _writing = Lock::writing(vac).map_err(Error::unchanged)?;
    let mut by_archive: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for one in restorations.iter_mut().filter(|one| one.outcome.is_ok()) {
        by_archive
            .entry((one.archived.entry.generation(), one.archived.archive.clone()))
            .or_default()
            .push(one);
    }
    for ((generation, archive), sessions) in by_archive {
        let present = (generation > 0).then(|| Present::find(vac));
        let wanted = sessions.iter().flat_map(|one| &one.outcome).flat_map(|files| &files.missing);
        let total = sessions.iter().flat_map(|one| &one.outcome).map(Files::bytes).sum();
        let mut staged = HashMap::new();
        // Sessions that come before a damaged spot are still whole.
        let unpacked = vac
            .tracked("Restoring", total, || unpack(vac, &archive, wanted, &mut staged))
            .or_fail("unpack", &archive);
        let sessions = sessions.into_iter().map(|one| {
            let own = one
                .outcome
                .iter()
                .flat_map(|files| &files.missing)
                .filter_map(|(_, path)| staged.remove_entry(path));
            (own.collect::<HashMap<_, _>>(), one)
        });
        parallel::map(sessions.collect::<Vec<_>>(), SYNCING_THREADS, |(staged, one)| {
            if let Ok(files) = &one.outcome
                && let Err(error) = present
                    .iter()
                    .try_for_each(|present| {
                        lineage::check_bases(
                            files.adapter,
                            &files.location.root,
                            &one.archived.entry,
                            present,
                            |_| false,
                        )
                    })
                    .and_then(|()| install(vac, files, staged))
            {
                one.outcome = Err(unpacked.clone().err().unwrap_or(error));
            }
        });
    }
    Ok(())
}

type Staged = HashMap<PathBuf, Option<TempPath>>;

/// Puts each wanted file beside its place, or `None` where it does not match the manifest.
fn unpack<'a>(
    vac: &Vac,
    archive: &Path,
    wanted: impl Iterator<Item = &'a (Member, PathBuf)>,
    staged: &mut Staged,
) -> io::Result<()> {
    let mut by_name: HashMap<&str, Vec<_>> = HashMap::new();
    wanted.for_each(|file| by_name.entry(&file.0.name).or_default().push(file));
    for_each_member(archive, |name, mut content| {
        let mut first: Option<File> = None;
        for (member, path) in by_name.remove(name).unwrap_or_default() {
            files::create_folder(files::folder_of(path))?;
            let mut file = files::temporary_beside(path)?;
            let source: &mut dyn io::Read =
                if let Some(first) = first.as_mut() { first } else { &mut content };
            let found = copy_hashed(&mut io::Read::take(source, member.content.size), &mut file)?;
            first = Some(file.reopen()?);
            vac.progress.advance(found.size);
            staged.insert(path.clone(), (found == member.content).then(|| file.into_temp_path()));
        }
        Ok(!by_name.is_empty())
    })
}

fn install(vac: &Vac, files: &Files, mut staged: Staged) -> Result<()> {
    let log = &files.location.log;
    // An operation that two sessions cite is staged for only one of them.
    let is_shared = |path: &PathBuf| path.starts_with(journal::root(vac)) && !staged.contains_key(path);
    let own: Vec<_> = files.missing.iter().filter(|(_, path)| !is_shared(path)).collect();
    if let Some((member, _)) = own.iter().find(|(_, path)| !matches!(staged.get(path), Some(Some(_)))) {
        return Err(Error::failed(format!(
            "the archive is damaged: `{}` does not match its manifest",
            member.name
        ))
        .unchanged());
    }
    let _lock = Lock::session(vac, log)?;
    arrival::record(vac, log)?;
    // The client sweeps by modification time, so everything gets a fresh one.
    let fresh = files.adapter.fresh_mtime(vac.host.system_time());
    for folder in &files.folders {
        files::create_folder(folder).or_fail("create", folder)?;
    }
    for (member, path) in own {
        let Some(Some(temporary)) = staged.remove(path) else { continue };
        let finish = || {
            let file = File::open(&temporary)?;
            file.set_permissions(Permissions::from_mode(member.mode & 0o777))?;
            file.set_modified(fresh)?;
            file.sync_all()?;
            temporary.persist_noclobber(path)?;
            files::sync_folder_of(path)
        };
        finish().or_fail("restore", path)?;
    }
    let told = files.adapter.readmit(&files.location);
    told.map_err(|error| {
        Error::failed(format!("its files are back, but the agent may not find them: {error}"))
    })
}
