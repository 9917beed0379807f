//! Which sessions go into an archive, and what the manifest will say of them.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use vac_adapters::note::Reference;
use vac_adapters::{OpenFile, Openness, Source, modified};

use super::{Catalog, Contents, Entry, Member, contents, lineage, resolve};
use crate::journal::recall::{Citations, all_operations};
use crate::journal::{self, COMPLETE, Fingerprint, Journal};
use crate::store::{Facts, Filter, Handle, Surveyed, arrival, discover, survey};
use crate::{Error, OrFail, Result, Vac};

#[derive(Default)]
pub struct Request {
    pub names: Vec<String>,
    pub filter: Filter,
    /// Side folders whose session is gone, in place of sessions.
    pub orphans: bool,
    pub include_active: bool,
    pub keep_originals: bool,
}

pub struct Chosen<'a> {
    pub handle: Handle<'a>,
    pub entry: Entry,
    pub contents: Contents,
    /// Whether its files stay in the store.
    pub stays: bool,
}

#[derive(Default)]
pub struct Selection<'a> {
    pub chosen: Vec<Chosen<'a>>,
    /// Open, or unreadable.
    pub left_out: Vec<(Handle<'a>, Error)>,
    /// Already archived just as they are.
    pub unchanged: usize,
}

struct Candidate<'a> {
    handle: Handle<'a>,
    facts: Facts,
    openness: Result<Openness>,
}

impl<'a> Candidate<'a> {
    fn all(vac: &Vac, handles: &[Handle<'a>]) -> Vec<Self> {
        let candidate = |one: Surveyed<'_, 'a, ()>| Self {
            handle: one.handle.clone(),
            facts: one.facts,
            openness: one.found.map(|(openness, ())| openness),
        };
        survey(vac, handles, &Filter::default()).into_iter().map(candidate).collect()
    }
}

pub fn select<'a>(vac: &'a Vac, request: &Request, destination: &Path) -> Result<Selection<'a>> {
    let candidates = candidates(vac, request)?;
    let lenders = if candidates.is_empty() { HashMap::new() } else { lenders(vac)? };
    let describe = |candidate: Candidate<'a>| {
        let described = candidate.openness.clone().and_then(|openness| {
            if !request.include_active {
                let hint = "--include-active stores a snapshot, and leaves its files in place";
                candidate
                    .handle
                    .refuse_open(&openness, false)
                    .map_err(|error| Error { hints: vec![hint.into()], ..error })?;
            }
            let stays = request.keep_originals || openness != Openness::Closed;
            if !stays {
                refuse_read_only(&candidate.handle)?;
            }
            describe_candidate(vac, &candidate, &lenders, stays)
        });
        vac.progress.advance(candidate.facts.size_bytes);
        described.map_err(|error| Box::new((candidate.handle, error)))
    };
    let total = candidates.iter().map(|candidate| candidate.facts.size_bytes).sum();
    let described: Vec<_> =
        vac.tracked("Hashing", total, || candidates.into_par_iter().map(describe).collect());

    let (catalog, mut selection, mut names) = (Catalog::new(vac), Selection::default(), HashSet::new());
    let mut is_whole = HashMap::new();
    // Only an archive that still reads back counts, and only one in the folder that this one goes to.
    let mut is_stored = |chosen: &Chosen| {
        let mut same = catalog.versions(&chosen.handle).filter(|old| old.entry.has_same_files(&chosen.entry));
        same.any(|old| {
            old.archive.parent() == destination.parent()
                && *is_whole
                    .entry(old.archive.clone())
                    .or_insert_with(|| super::for_each_member(&old.archive, |_, _| Ok(true)).is_ok())
        })
    };
    for result in described {
        match result {
            Err(left_out) => selection.left_out.push(*left_out),
            Ok(chosen) if chosen.entry.files.is_empty() => {}
            Ok(chosen) if chosen.stays && is_stored(&chosen) => selection.unchanged += 1,
            Ok(chosen) => selection.chosen.push(chosen),
        }
    }
    lineage::keep_needed(&mut selection);
    // The agent no longer knows of an archived fork, and would let its base be deleted.
    for base in bases_left_behind(vac, &selection)? {
        let snapshot = describe_candidate(vac, &base, &lenders, true)?;
        if !(destination.starts_with(super::folder(vac)) && is_stored(&snapshot)) {
            selection.chosen.push(snapshot);
        }
    }
    for Chosen { entry, .. } in &mut selection.chosen {
        // Two stores of one agent can hold the same path.
        for file in entry.files.iter_mut().filter(|file| !names.insert(file.name.clone())) {
            file.name = format!("{}/{}", entry.journal_key, file.name);
        }
    }
    Ok(selection)
}

fn bases_left_behind<'a>(vac: &'a Vac, selection: &Selection) -> Result<Vec<Candidate<'a>>> {
    let entries = || selection.chosen.iter().map(|one| (&one.handle.location.root, &one.entry));
    let mut wanted: HashSet<_> =
        entries().flat_map(|(root, entry)| entry.bases.iter().map(move |base| (root, &base.id))).collect();
    entries().for_each(|(root, entry)| _ = wanted.remove(&(root, &entry.id)));
    let mut handles = if wanted.is_empty() { Vec::new() } else { discover(vac, None)?.sessions };
    handles.retain(|handle| wanted.contains(&(&handle.location.root, &handle.location.id)));
    Ok(Candidate::all(vac, &handles))
}

/// Files that cannot be removed would go into a new archive on every run.
fn refuse_read_only(handle: &Handle) -> Result<()> {
    let folder = crate::files::folder_of(&handle.location.log);
    match folder.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
        true => Err(Error::failed(format!("{} is read-only", folder.display()))
            .hint("--keep-originals stores the session, and leaves its files in place")),
        false => Ok(()),
    }
}

fn candidates<'a>(vac: &'a Vac, request: &Request) -> Result<Vec<Candidate<'a>>> {
    let inventory = discover(vac, request.filter.tool.as_deref())?;
    if request.orphans {
        let gone = Error::failed("");
        let orphan = |handle| Candidate {
            facts: Facts::of(vac, &handle, Err(&gone)),
            handle,
            openness: Ok(Openness::Closed),
        };
        // A client makes the folder of a new session before its log.
        let is_settled = |handle: &Handle| {
            modified(&handle.location.log.with_extension(""))
                .is_some_and(|time| vac.host.now.duration_since(time).as_hours() >= 1)
        };
        return Ok(inventory.orphans.into_iter().filter(is_settled).map(orphan).collect());
    }
    let named = request
        .names
        .iter()
        .map(|name| resolve(vac, Some(name), &request.filter))
        .collect::<Result<Vec<_>>>()?;
    let is_named = |handle: &Handle| named.iter().any(|named| named.location == handle.location);
    if let Some(stray) =
        named.iter().find(|named| inventory.sessions.iter().all(|handle| handle.location != named.location))
    {
        return Err(Error::usage(format!(
            "{} is not a session in a known store",
            stray.location.log.display()
        ))
        .hint("add its store to the setting `stores.extra`"));
    }
    let mut handles = inventory.sessions;
    handles.retain(|handle| {
        named.is_empty()
            || is_named(handle)
            || (named.iter().any(|named| named.adapter.layout() == handle.adapter.layout())
                && handle.adapter.may_have_parent(&handle.location))
    });
    let mut all = Candidate::all(vac, &handles);
    let is_due = |candidate: &Candidate| {
        let has_stayed =
            |age| arrival::age(vac, &candidate.handle.location.log).is_none_or(|since| since > age);
        request.filter.admits(&candidate.facts) && request.filter.older_than.is_none_or(has_stayed)
    };
    let is_wanted = |candidate: &Candidate| {
        if named.is_empty() { is_due(candidate) } else { is_named(&candidate.handle) }
    };
    let goes: HashMap<_, _> = all
        .iter()
        .map(|candidate| {
            (
                candidate.facts.id.clone(),
                is_wanted(candidate) && (request.include_active || !candidate.facts.active),
            )
        })
        .collect();
    all.retain(|candidate| {
        is_named(&candidate.handle)
            || candidate
                .facts
                .parent
                .as_ref()
                .and_then(|parent| goes.get(parent).copied())
                .unwrap_or_else(|| is_wanted(candidate))
    });
    Ok(all)
}

/// The operation that holds each reference's content.
fn lenders(vac: &Vac) -> Result<HashMap<Reference, PathBuf>> {
    let operations = all_operations(vac)?;
    Ok(operations
        .iter()
        .flat_map(|operation| {
            operation.recalls.iter().map(|(recall, _)| (recall.reference, operation.path.clone()))
        })
        .collect())
}

fn describe_candidate<'a>(
    vac: &Vac,
    candidate: &Candidate<'a>,
    lenders: &HashMap<Reference, PathBuf>,
    stays: bool,
) -> Result<Chosen<'a>> {
    let Candidate { handle, facts, .. } = candidate;
    let (root, contents, journal) =
        (&handle.location.root, contents(handle)?, Journal::of(vac, &handle.identity()));
    let relative =
        |path: &Path, to: &Path| path.strip_prefix(to).unwrap_or(path).to_string_lossy().into_owned();
    let mut citations = Citations::default();
    let member = |(path, metadata): &(PathBuf, Metadata)| {
        let mut hasher = blake3::Hasher::new();
        let mut feed = |bytes: &[u8]| citations.feed(bytes).map(|()| _ = hasher.update(bytes));
        OpenFile::open(path)
            .and_then(|file| file.stream([0, metadata.len()].into(), &mut feed))
            .or_fail("read", path)?;
        let (path, content) = (relative(path, root), Fingerprint::new(metadata.len(), hasher.finalize()));
        Ok(Member {
            name: format!("{}/{path}", facts.tool),
            path,
            mode: metadata.permissions().mode() & 0o777,
            content,
        })
    };
    let files = contents.files.iter().map(member).collect::<Result<_>>()?;

    if let Some(log) = handle.open().ok().filter(OpenFile::is_compressed) {
        log.stream(log.whole(), &mut |bytes| citations.feed(bytes)).or_fail("read", &handle.location.log)?;
    }
    let cites = citations.found;
    let mut operations = journal.files()?;
    operations.extend(cites.iter().filter_map(|reference| lenders.get(reference).cloned()));
    operations.retain(|path| path.extension() == Some(COMPLETE.as_ref()));
    operations.sort();
    operations.dedup();
    let carried = operations.iter().map(|path| {
        let (relative, content) = (
            relative(path, &journal::root(vac)),
            OpenFile::open(path).and_then(|file| Fingerprint::of(&file)).or_fail("read", path)?,
        );
        Ok(Member { name: format!("vac/journal/{relative}"), path: relative, mode: 0o600, content })
    });
    let entry = Entry {
        tool: facts.tool.into(),
        layout: handle.adapter.layout().into(),
        id: facts.id.clone(),
        title: facts.title.clone(),
        cwd: facts.cwd.clone(),
        updated: facts.updated,
        parent: facts.parent.clone(),
        context_tokens: facts.context_tokens,
        root: root.to_string_lossy().into_owned(),
        log: relative(&handle.location.log, root),
        files,
        folders: contents.folders.iter().map(|folder| relative(folder, root)).collect(),
        journal_key: journal.key(),
        journal: carried.collect::<Result<_>>()?,
        cites,
        bases: lineage::inheritances(handle)?,
    };
    Ok(Chosen { handle: handle.clone(), entry, contents, stays })
}

impl Selection<'_> {
    pub fn removed_bytes(&self) -> u64 {
        self.chosen
            .iter()
            .filter(|one| !one.stays)
            .map(|one| one.entry.bytes() - one.contents.linked_bytes)
            .sum()
    }
}
