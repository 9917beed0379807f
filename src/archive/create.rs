//! Writes an archive, reads it back, and only then removes the originals.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::gzip::ParallelGzip;
use super::select::{Chosen, Selection};
use super::{Manifest, Member, catalog, copy_hashed, for_each_member, manifest, originals};
use crate::lock::Lock;
use crate::{Error, OrFail, Result, Vac, files, journal};

/// Logs shrink to about a quarter. No archive of them is likely to be under this share.
const LEAST_SHARE: u64 = 20;

/// A name in vac's own folder that is not taken.
pub fn default_path(vac: &Vac) -> PathBuf {
    let stem = format!("vac-{}", vac.host.now.strftime("%Y%m%d-%H%M%S"));
    let names = (1..)
        .map(|number| if number == 1 { format!("{stem}.tar.gz") } else { format!("{stem}-{number}.tar.gz") });
    names.map(|name| super::folder(vac).join(name)).find(|path| !path.exists()).unwrap_or_default()
}

pub fn refuse_overwrite(archive: &Path) -> Result<()> {
    match archive.symlink_metadata() {
        Ok(_) => {
            Err(Error::failed(format!("{} exists, and an archive is never overwritten", archive.display()))
                .unchanged()
                .hint("choose another name with --out"))
        }
        Err(_) => Ok(()),
    }
}

/// Each member once, with the file that it comes from.
fn members<'a>(vac: &Vac, chosen: &'a [Chosen]) -> impl Iterator<Item = (&'a Member, PathBuf)> {
    let mut seen = HashSet::new();
    let journal = journal::root(vac);
    let of_session = move |one: &'a Chosen| {
        let journal = journal.clone();
        let files = one.entry.files.iter().map(|file| (file, one.handle.location.root.join(&file.path)));
        files.chain(one.entry.journal.iter().map(move |file| (file, journal.join(&file.path))))
    };
    chosen.iter().flat_map(of_session).filter(move |(member, _)| seen.insert(&member.name))
}

fn manifest_of(vac: &Vac, chosen: &[Chosen]) -> Manifest {
    Manifest::new(vac.host.now, chosen.iter().map(|one| one.entry.clone()).collect())
}

/// Gives the size of the archive.
fn write(vac: &Vac, chosen: &[Chosen], out: impl Write) -> io::Result<u64> {
    let mut tar = tar::Builder::new(ParallelGzip::new(out));
    let mut append = |name: &str, size: u64, mode: u32, time: i64, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(mode);
        header.set_mtime(time.max(0) as u64);
        tar.append_data(&mut header, name, io::BufReader::with_capacity(64 << 10, content))
    };
    let manifest = serde_json::to_vec_pretty(&manifest_of(vac, chosen))?;
    append(manifest::NAME, manifest.len() as u64, 0o600, vac.host.now.as_second(), &mut &manifest[..])?;
    for (member, path) in members(vac, chosen) {
        // A file that has shrunk or gone is padded here, and found out by the read-back.
        let file: Box<dyn Read> = File::open(&path).map_or(Box::new(io::empty()), |file| Box::new(file));
        let (size, time) = (member.content.size, path.metadata().map_or(0, |metadata| metadata.mtime()));
        append(&member.name, size, member.mode, time, &mut file.chain(io::repeat(0)).take(size))?;
        vac.progress.advance(size);
    }
    let mut gzip = tar.into_inner()?;
    gzip.flush()?;
    Ok(gzip.written)
}

fn total(vac: &Vac, chosen: &[Chosen]) -> u64 {
    members(vac, chosen).map(|(member, _)| member.content.size).sum()
}

/// Gives the size that the archive has, or would have. Nothing is written for an empty selection.
pub fn run(vac: &Vac, selection: &mut Selection, archive: &Path, applied: bool) -> Result<u64> {
    match applied {
        _ if selection.chosen.is_empty() => Ok(0),
        true => apply(vac, selection, archive),
        false => preview(vac, selection, archive),
    }
}

fn preview(vac: &Vac, selection: &Selection, archive: &Path) -> Result<u64> {
    vac.tracked("Sizing", total(vac, &selection.chosen), || write(vac, &selection.chosen, io::sink()))
        .or_fail("size", archive)
}

/// The names of the members that do not read back as the manifest says.
fn read_back(vac: &Vac, chosen: &[Chosen], archive: &Path) -> io::Result<HashSet<String>> {
    let mut expected: HashMap<_, _> =
        members(vac, chosen).map(|(member, _)| (member.name.clone(), &member.content)).collect();
    Manifest::of(archive)?.ok_or(io::ErrorKind::InvalidData)?;
    for_each_member(archive, |name, member| {
        let found = copy_hashed(member, &mut io::sink())?;
        vac.progress.advance(found.size);
        if expected.get(name) == Some(&&found) {
            expected.remove(name);
        }
        Ok(true)
    })?;
    Ok(expected.into_keys().collect())
}

/// Sessions that change meanwhile end up in `left_out`, or stay.
fn apply(vac: &Vac, selection: &mut Selection, archive: &Path) -> Result<u64> {
    files::check_room([(archive, total(vac, &selection.chosen) / LEAST_SHARE)]).map_err(Error::unchanged)?;
    let _writing = Lock::writing(vac).map_err(Error::unchanged)?;
    let size = store(vac, selection, archive).map_err(Error::unchanged)?;
    if selection.chosen.is_empty() {
        return Ok(0);
    }
    let manifest = manifest_of(vac, &selection.chosen);
    let remember = || catalog::remember(vac, archive, size, &manifest);
    let remembered = remember();
    let mut failures = BTreeMap::new();
    let generations: BTreeSet<_> = selection.chosen.iter().map(|one| one.entry.generation()).collect();
    for generation in generations.into_iter().rev() {
        let due =
            selection.chosen.par_iter().enumerate().filter(|(_, one)| one.entry.generation() == generation);
        failures
            .par_extend(due.filter_map(|(at, one)| Some((at, originals::remove(vac, one, archive).err()?))));
    }
    for (at, error) in failures {
        let one = &mut selection.chosen[at];
        one.stays = one.handle.location.log.exists();
        selection
            .left_out
            .push((one.handle.clone(), Error { message: format!("it is archived, but {error}"), ..error }));
    }
    // On a full disk there is room for the index only now.
    let hint = format!("the sessions are in {}; restore them with --from", archive.display());
    remembered.or_else(|_| remember()).map_err(|error| Error { hints: vec![hint], ..error })?;
    Ok(size)
}

fn store(vac: &Vac, selection: &mut Selection, archive: &Path) -> Result<u64> {
    while !selection.chosen.is_empty() {
        let (chosen, total) = (&selection.chosen, total(vac, &selection.chosen));
        let staged = files::create_folder(files::folder_of(archive))
            .and_then(|()| files::temporary_beside(archive))
            .or_fail("create", archive)?;
        let size = vac
            .tracked("Archiving", total, || write(vac, chosen, staged.as_file()))
            .or_fail("write", archive)?;
        let (wrong, synced) = vac.tracked("Reading back", total, || {
            rayon::join(|| read_back(vac, chosen, staged.path()), || staged.as_file().sync_all())
        });
        let wrong = synced.and(wrong).or_fail("read back", archive)?;
        if wrong.is_empty() {
            refuse_overwrite(archive)?;
            staged
                .persist_noclobber(archive)
                .map_err(Into::into)
                .and_then(|_| files::sync_folder_of(archive))
                .or_fail("create", archive)?;
            return Ok(size);
        }
        let is_wrong = |one: &mut Chosen| {
            one.entry.files.iter().chain(&one.entry.journal).any(|file| wrong.contains(&file.name))
        };
        let changed = selection.chosen.extract_if(.., is_wrong);
        selection
            .left_out
            .extend(changed.map(|one| (one.handle, Error::failed("it changed while it was being archived"))));
    }
    Ok(0)
}
