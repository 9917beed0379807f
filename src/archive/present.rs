//! The sessions that are in the stores while others are restored.

use std::collections::HashMap;
use std::path::Path;

use vac_adapters::{Adapter, Location};

use crate::Vac;
use crate::store::discover;

/// By id, each with its format.
pub struct Present(HashMap<String, Vec<(&'static str, Location)>>);

impl Present {
    pub fn find(vac: &Vac) -> Self {
        let mut found: HashMap<_, Vec<_>> = HashMap::new();
        for handle in discover(vac, None).unwrap_or_default().sessions {
            found
                .entry(handle.location.id.clone())
                .or_default()
                .push((handle.adapter.layout(), handle.location));
        }
        Self(found)
    }

    pub fn has(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    pub fn named(&self, adapter: &dyn Adapter, root: &Path, id: &str) -> impl Iterator<Item = &Location> {
        let all = self.0.get(id).into_iter().flatten();
        all.filter(move |(layout, location)| *layout == adapter.layout() && location.root == root)
            .map(|(_, location)| location)
    }
}
