//! When vac put a session in its store, as a copy or from an archive. Its records are older than
//! that, so without this a scheduled run would archive it before anyone could resume it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{OrFail, Result, Vac, files};

fn mark(vac: &Vac, log: &Path) -> PathBuf {
    vac.data.join("arrived").join(super::key(log))
}

pub fn record(vac: &Vac, log: &Path) -> Result<()> {
    let mark = mark(vac, log);
    files::create_folder(files::folder_of(&mark)).and_then(|()| fs::write(&mark, "")).or_fail("write", &mark)
}

pub fn age(vac: &Vac, log: &Path) -> Option<Duration> {
    Some(vac.host.now.duration_since(vac_adapters::modified(&mark(vac, log))?).unsigned_abs())
}

pub fn forget(vac: &Vac, log: &Path) {
    _ = fs::remove_file(mark(vac, log));
}
