//! Archives of the Python vac-cli, which have no manifest and no folders.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use vac_adapters::{Beside, Location};

use super::{Entry, Manifest, Member, copy_hashed, for_each_member};
use crate::Vac;

/// Enough for a first record with a few screenshots.
const HEAD: u64 = 32 << 20;

/// Works out from the files themselves what a manifest would say.
pub fn manifest(vac: &Vac, archive: &Path) -> io::Result<Manifest> {
    let mut sessions: BTreeMap<String, Entry> = BTreeMap::new();
    for_each_member(archive, |name, member| {
        let Some((id, extension)) =
            name.split_once('.').filter(|(id, _)| !id.is_empty() && !name.contains('/'))
        else {
            return Ok(true);
        };
        let mut head = Vec::new();
        member.take(HEAD).read_to_end(&mut head)?;
        let content = copy_hashed(&mut head.as_slice().chain(member), &mut io::sink())?;
        let entry = sessions.entry(id.into()).or_default();
        entry.files.push(Member { name: name.into(), path: name.into(), mode: 0o600, content });

        let mut placed = vac.adapters.iter().filter_map(|adapter| Some((adapter, adapter.place(id, &head)?)));
        if let Some((adapter, log)) = (extension == "jsonl").then(|| placed.next()).flatten() {
            let session = adapter.read(
                &Location { id: id.into(), log: archive.join(name), root: archive.into() },
                &head,
                &Beside::default(),
            )?;
            (entry.tool, entry.layout, entry.id) =
                (adapter.tool().into(), adapter.layout().into(), id.into());
            (entry.title, entry.cwd, entry.updated) =
                (session.title, session.last_use.cwd, session.last_use.time);
            entry.log = log.to_string_lossy().into_owned();
        }
        Ok(true)
    })?;
    let mut sessions: Vec<_> = sessions.into_values().filter(|entry| !entry.log.is_empty()).collect();
    for entry in &mut sessions {
        entry.files.retain(|file| !file.name.ends_with(".lock"));
        for file in &mut entry.files {
            file.path = Path::new(&entry.log).with_file_name(&file.name).to_string_lossy().into_owned();
        }
    }
    if sessions.is_empty() {
        return Err(io::Error::other("it holds no session"));
    }
    Ok(Manifest::new(vac_adapters::modified(archive).unwrap_or_default(), sessions))
}
