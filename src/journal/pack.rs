//! The file of one operation: removed bytes in zstd frames, then a record, then a footer.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use vac_adapters::{OpenFile, Source, Span};

/// Each frame but the last holds this many bytes, so that any piece can be read on its own.
const FRAME: usize = 1 << 20;
const FRAMES_AT_ONCE: usize = 4;
const FRAMES_CACHED: usize = 8;
const LEVEL: i32 = 3;
/// Smaller repeats are left to the compressor.
const MIN_SHARED_PIECE: u64 = 32 << 10;
const MAGIC: [u8; 8] = *b"vac-op-1";
/// The record's offset, the number of bytes in the frames, and the magic.
const FOOTER: u64 = 24;

pub struct PackWriter<W> {
    out: W,
    pending: Vec<u8>,
    size: u64,
    /// Where each frame ends in the file.
    frame_ends: Vec<u64>,
    shared: HashMap<blake3::Hash, Span>,
}

impl<W: Write> PackWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, pending: Vec::new(), size: 0, frame_ends: Vec::new(), shared: HashMap::new() }
    }

    /// Stores each span of `source`, unless the pack has its bytes already, and says where they are.
    pub fn add_all(&mut self, source: &dyn Source, spans: &[Span]) -> io::Result<Vec<Span>> {
        let large = spans.par_iter().filter(|span| span.len() >= MIN_SHARED_PIECE);
        let hashes: HashMap<_, _> =
            large.map(|&span| Ok((span, super::hash(source, span)?))).collect::<io::Result<_>>()?;
        spans.iter().map(|span| self.store(source, *span, hashes.get(span).copied())).collect()
    }

    pub fn add(&mut self, source: &dyn Source) -> io::Result<Span> {
        Ok(self.add_all(source, &[source.whole()])?[0])
    }

    fn store(&mut self, source: &dyn Source, span: Span, hash: Option<blake3::Hash>) -> io::Result<Span> {
        let place = Span::sized(self.size, span.len());
        if let Some(hash) = hash {
            let earlier = *self.shared.entry(hash).or_insert(place);
            if earlier != place {
                return Ok(earlier);
            }
        }
        source.stream(span, &mut |bytes| {
            self.pending.extend_from_slice(bytes);
            if self.pending.len() >= FRAME * FRAMES_AT_ONCE {
                self.compress(FRAME * FRAMES_AT_ONCE)
            } else {
                Ok(())
            }
        })?;
        self.size = place.end;
        Ok(place)
    }

    fn compress(&mut self, len: usize) -> io::Result<()> {
        let frames: io::Result<Vec<_>> = self.pending[..len].par_chunks(FRAME).map(compress).collect();
        for frame in frames? {
            self.out.write_all(&frame)?;
            self.frame_ends.push(self.frame_ends.last().unwrap_or(&0) + frame.len() as u64);
        }
        self.pending.drain(..len);
        Ok(())
    }

    /// Ends the pack with `record`, and gives the size of the file.
    pub fn finish(mut self, record: &[u8]) -> io::Result<u64> {
        self.compress(self.pending.len())?;
        let record_start = self.frame_ends.last().copied().unwrap_or(0);
        let mut trailer: Vec<u8> = self.frame_ends.iter().flat_map(|end| end.to_le_bytes()).collect();
        trailer.extend(record);
        let tail = [&compress(&trailer)?[..], &record_start.to_le_bytes(), &self.size.to_le_bytes(), &MAGIC]
            .concat();
        self.out.write_all(&tail)?;
        Ok(record_start + tail.len() as u64)
    }
}

fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
    compressor.include_checksum(true)?;
    compressor.compress(bytes)
}

type Frame = (usize, Arc<Vec<u8>>);

/// The stored bytes of a pack, as one stream.
pub struct Pack {
    file: OpenFile,
    size: u64,
    frame_ends: Vec<u64>,
    recent: Mutex<VecDeque<Frame>>,
}

impl Pack {
    /// Gives the pack and its record. A file that was never finished is `InvalidData`.
    pub fn open(path: &Path) -> io::Result<(Self, Vec<u8>)> {
        let file = OpenFile::open(path)?;
        let damaged = || {
            io::Error::new(
                io::ErrorKind::InvalidData,
                "the file is incomplete, or not of this version of vac",
            )
        };
        let record_end = file.size().checked_sub(FOOTER).ok_or_else(damaged)?;
        let footer = file.read(Span::sized(record_end, FOOTER))?;
        let ([start, size, MAGIC], []) = footer.as_chunks() else { return Err(damaged()) };
        let (start, size) = (u64::from_le_bytes(*start), u64::from_le_bytes(*size));
        let compressed = file.read(Span::new(start.min(record_end), record_end))?;
        let trailer = zstd::decode_all(&compressed[..]).map_err(|_| damaged())?;
        let (ends, record) =
            trailer.split_at_checked(size.div_ceil(FRAME as u64) as usize * 8).ok_or_else(damaged)?;
        let frame_ends = ends.as_chunks().0.iter().map(|end| u64::from_le_bytes(*end).min(start)).collect();
        Ok((Self { file, size, frame_ends, recent: Mutex::default() }, record.into()))
    }

    fn frame(&self, index: usize) -> io::Result<Arc<Vec<u8>>> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = recent.iter().position(|(cached, _)| *cached == index).and_then(|at| recent.remove(at));
        let (_, frame) = match cached {
            Some(frame) => frame,
            None => {
                let start = index.checked_sub(1).map_or(0, |before| self.frame_ends[before]);
                let compressed = self.file.read([start, self.frame_ends[index]].into())?;
                (index, Arc::new(zstd::bulk::decompress(&compressed, FRAME)?))
            }
        };
        recent.truncate(FRAMES_CACHED - 1);
        recent.push_front((index, frame.clone()));
        Ok(frame)
    }
}

impl Source for Pack {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        if offset.saturating_add(buffer.len() as u64) > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        while !buffer.is_empty() {
            let (index, inside) = (offset as usize / FRAME, offset as usize % FRAME);
            let (part, rest) = buffer.split_at_mut(buffer.len().min(FRAME - inside));
            self.frame(index)?.read_at(inside as u64, part)?;
            offset += part.len() as u64;
            buffer = rest;
        }
        Ok(())
    }
}
