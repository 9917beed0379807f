//! Ranking by TypeSafe's Jev, or a server that speaks its protocol.
//!
//! The dialogue and the calls' inputs leave the machine, redacted and abridged. Outputs never do.

mod http;
mod redact;
mod request;

use rayon::prelude::*;
use serde_json::Value;

pub use http::Http;
pub use redact::Redactor;
use request::{Batch, Brief};
pub use request::{Limits, Questions};

use crate::rank::{Judge, Judgement, Ranker, Traffic};
use crate::{Error, Result};

/// Carries one request to a server, with whatever retries it sees fit.
pub trait Transport: Sync {
    fn post(&self, body: &Value) -> Result<Value, Failure>;
}

pub enum Failure {
    /// The server wants a smaller request.
    TooLarge,
    Other(String),
}

pub struct Jev<T> {
    pub transport: T,
    pub model: String,
    pub limits: Limits,
    pub redactor: Redactor,
}

impl<T: Transport> Jev<T> {
    /// The bodies that ranking `traffic` would send first.
    pub fn requests(&self, traffic: &Traffic, questions: Questions) -> Result<Vec<Value>> {
        let brief = Brief::new(traffic, &self.redactor, &self.model, questions, self.limits);
        Ok(brief.batches()?.iter().map(|batch| brief.body(batch)).collect())
    }

    fn ask(&self, traffic: &Traffic, questions: Questions) -> Result<Vec<Judgement>> {
        let brief = Brief::new(traffic, &self.redactor, &self.model, questions, self.limits);
        let batches = brief.batches()?;
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.limits.concurrency.clamp(1, batches.len().max(1)))
            .build();
        let pool = pool.map_err(|error| Error::failed(error.to_string()))?;
        let answers: Vec<_> = pool.install(|| {
            batches
                .into_par_iter()
                .with_max_len(1)
                .map(|batch| self.send(&brief, batch))
                .collect::<Result<_>>()
        })?;
        let mut judgements = vec![Judgement { call: 1.0, result: 1.0 }; traffic.calls.len()];
        answers.into_iter().flatten().for_each(|(call, judgement)| judgements[call] = judgement);
        Ok(judgements)
    }

    fn send(&self, brief: &Brief, batch: Batch) -> Result<Vec<(usize, Judgement)>> {
        match self.transport.post(&brief.body(&batch)) {
            Ok(response) => {
                batch.calls.iter().map(|&call| Ok((call, brief.judgement(&response, call)?))).collect()
            }
            Err(Failure::TooLarge) => {
                let smaller = batch
                    .shrink()
                    .ok_or_else(|| Error::failed("Jev finds even the smallest request too large"))?;
                Ok(smaller
                    .into_iter()
                    .map(|batch| self.send(brief, batch))
                    .collect::<Result<Vec<_>>>()?
                    .concat())
            }
            // A server can echo what it was sent, the key included.
            Err(Failure::Other(why)) => Err(Error::failed(format!(
                "Jev: {}",
                vac_adapters::note::opening(&self.redactor.redact(&why), 200)
            ))),
        }
    }
}

impl<T: Transport> Ranker for Jev<T> {
    fn rank(&self, traffic: &Traffic) -> Result<Vec<f64>> {
        Ok(self.ask(traffic, Questions::Result)?.iter().map(|judgement| judgement.result).collect())
    }
}

impl<T: Transport> Judge for Jev<T> {
    fn judge(&self, traffic: &Traffic) -> Result<Vec<Judgement>> {
        self.ask(traffic, Questions::CallAndResult)
    }
}
