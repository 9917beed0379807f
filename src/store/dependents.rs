//! Who reads a log by byte offset: sessions in the store, and archived ones that may come back.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vac_adapters::Dependent;

use super::{Handle, key};
use crate::{OrFail, Result, Vac, files};

/// Stands for an archived session.
#[derive(Serialize, Deserialize)]
struct Pin {
    id: String,
    end: u64,
    /// The pin holds while this file exists.
    witness: PathBuf,
}

fn pins(vac: &Vac, base: &Path) -> PathBuf {
    vac.data.join("pins").join(key(base))
}

pub fn pin(vac: &Vac, dependent: &Dependent, witness: &Path) -> Result<()> {
    let path = pins(vac, &dependent.base).join(key(&witness.join(&dependent.id)));
    let pin = Pin { id: dependent.id.clone(), end: dependent.end, witness: witness.into() };
    serde_json::to_vec(&pin)
        .map_err(Into::into)
        .and_then(|json| files::replace(&path, &json))
        .or_fail("write", &path)
}

impl Handle<'_> {
    /// Those that point into the main log. Unless `fresh`, the answer may be as old as this run.
    pub fn dependents(&self, vac: &Vac, fresh: bool) -> Result<Vec<Dependent>> {
        let base = self.identity();
        let mut dependents =
            self.adapter.dependents(&self.location, fresh).or_fail("edit", &self.location.log)?;
        dependents.retain(|dependent| dependent.base == base);
        let mut paths = files::sorted_entries(&pins(vac, &base))?;
        paths.retain(|path| path.extension().is_none());
        for path in paths {
            let pin: Pin =
                fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?)).or_fail("read", &path)?;
            if pin.witness.exists() {
                dependents.push(Dependent { id: pin.id, base: base.clone(), end: pin.end });
            }
        }
        Ok(dependents)
    }
}

/// For a message: "the fork X", or "the forks X, Y, Z and 2 more". `own` is the id of their base.
pub fn named(dependents: &[Dependent], own: &str) -> String {
    let ids: BTreeSet<_> =
        dependents.iter().map(|dependent| &dependent.id[..]).filter(|id| *id != own).collect();
    let more = if ids.len() > 3 { format!(" and {} more", ids.len() - 3) } else { String::new() };
    let noun = match ids.len() {
        0 => return "a later log of the same session".into(),
        1 => "fork",
        _ => "forks",
    };
    format!("the {noun} {}{more}", Vec::from_iter(ids.into_iter().take(3)).join(", "))
}
