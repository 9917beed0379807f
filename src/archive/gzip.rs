//! Gzip on all cores: a run of independent members, which every gzip reads as one stream.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use rayon::prelude::*;

const MEMBER: usize = 1 << 20;
const MEMBERS_AT_ONCE: usize = 16;
const LEVEL: u32 = 2;

pub struct ParallelGzip<W> {
    out: W,
    pending: Vec<u8>,
    pub written: u64,
}

impl<W: Write> ParallelGzip<W> {
    pub fn new(out: W) -> Self {
        Self { out, pending: Vec::new(), written: 0 }
    }
}

impl<W: Write> Write for ParallelGzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= MEMBER * MEMBERS_AT_ONCE {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let compress = |bytes: &[u8]| {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::new(LEVEL));
            encoder.write_all(bytes)?;
            encoder.finish()
        };
        for member in self.pending.par_chunks(MEMBER).map(compress).collect::<io::Result<Vec<_>>>()? {
            self.out.write_all(&member)?;
            self.written += member.len() as u64;
        }
        self.pending.clear();
        Ok(())
    }
}
