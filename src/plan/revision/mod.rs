//! An edit in the making. It sees to what every edit owes the agent, so no planner can forget it.

mod shared;

use std::collections::BTreeMap;
use std::sync::Arc;

use vac_adapters::{
    Beside, Code, Context, Dependent, Intent, Item, OpenFile, Openness, Rewrite, Session, Source, Span,
    Target, calls, counted, intent,
};

use super::{NewSession, Plan, pictures};
use crate::draft::Draft;
use crate::journal::{Companion, Fingerprint, Record};
use crate::store::{Handle, Loaded};
use crate::{Category, Error, OrFail, Result, Vac};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    InPlace,
    /// In place, even if the session may be open.
    Forced,
    Copy,
    /// Nowhere: the plan is only looked at.
    Trial,
}

/// The operation that an undo reverses.
pub struct Undoing {
    pub operation: String,
    /// The size that it left the log at.
    pub size: u64,
    /// The tokens that it took from the context.
    pub freed: i64,
}

pub struct Revision<'a> {
    pub vac: &'a Vac,
    source: Handle<'a>,
    original: Arc<OpenFile>,
    /// The log that is edited. In the draft it comes after what the session uses of its bases.
    pub own: Arc<dyn Source>,
    dependents: Vec<Dependent>,
    copy: Option<NewSession<'a>>,
    destination: Destination,
    pub openness: Openness,
    start: Start,
    pub draft: Draft,
    beside: Beside,
    /// The draft, as the agent would read it.
    pub session: Session,
    /// What sizes the draft. Its own records describe the conversation before the edit.
    pub calibration: Context,
    /// Faults that the result may have, and how many of each.
    pub tolerated: BTreeMap<Code, usize>,
    pub may_cut_dialogue: bool,
    pub undoing: Option<Undoing>,
    pub changes: Vec<String>,
    pub remarks: Vec<String>,
    pub details: serde_json::Map<String, serde_json::Value>,
}

/// What the result is compared with.
struct Start {
    fingerprint: Fingerprint,
    beside: Beside,
    contents: Vec<(Span, usize)>,
    context: Context,
    /// The tokens that the calibration gives, which rounding sets apart from the recorded ones.
    measured: u64,
    faults: BTreeMap<Code, usize>,
    dialogue_bytes: u64,
}

fn refused(why: &str) -> Error {
    Error::new(Category::Refused, format!("refused: {why}")).unchanged()
}

fn fault_counts(session: &Session) -> BTreeMap<Code, usize> {
    session.faults.iter().fold(BTreeMap::new(), |mut counts, fault| {
        *counts.entry(fault.code).or_default() += 1;
        counts
    })
}

fn dialogue_bytes(session: &Session) -> u64 {
    session.sent_items().filter(|(_, item)| item.dialogue).map(|(_, item)| item.span.len()).sum()
}

impl<'a> Revision<'a> {
    pub fn open(vac: &'a Vac, source: Handle<'a>, destination: Destination) -> Result<Self> {
        let (file, log) = (Arc::new(source.open()?), &source.location.log);
        let fingerprint =
            || (destination != Destination::Copy).then(|| Fingerprint::of(file.as_ref())).transpose();
        let (loaded, fingerprint) = rayon::join(|| source.load_from(vac, file.clone()), fingerprint);
        let (loaded, fingerprint) = (loaded?, fingerprint.or_fail("read", log)?);
        let mut revision = Self { destination, ..Self::trial(vac, source, loaded) };
        if revision.source.adapter.only_advises().is_some() {
            revision.refuse_read_only()?;
        }
        match fingerprint {
            None => return revision.into_copy(),
            Some(fingerprint) => revision.start.fingerprint = fingerprint,
        }
        revision.source.refuse_open(&revision.openness, destination == Destination::Forced)?;
        revision.dependents = revision.source.dependents(vac, false).map_err(Error::unchanged)?;
        revision.leave_unsent();
        Ok(revision)
    }

    /// A revision that is never written.
    pub fn trial(vac: &'a Vac, source: Handle<'a>, loaded: Loaded) -> Self {
        let beside = Beside { inherited: loaded.log.size() - loaded.file.size(), ..Beside::default() };
        Self::start(vac, source, loaded, beside)
    }

    fn start(vac: &'a Vac, source: Handle<'a>, loaded: Loaded, beside: Beside) -> Self {
        let Loaded { file, log, mut session, openness, .. } = loaded;
        pictures::inspect(&mut session, log.as_ref());
        let start = Start {
            fingerprint: Fingerprint::default(),
            beside: beside.clone(),
            contents: session.contents.clone(),
            context: session.context,
            measured: session.context.measure(&session),
            faults: fault_counts(&session),
            dialogue_bytes: dialogue_bytes(&session),
        };
        Self {
            vac,
            source,
            own: file.clone(),
            original: file,
            dependents: Vec::new(),
            copy: None,
            destination: Destination::Trial,
            openness,
            draft: Draft::new(log),
            beside,
            calibration: session.context,
            session,
            tolerated: start.faults.clone(),
            start,
            may_cut_dialogue: false,
            undoing: None,
            changes: Vec::new(),
            remarks: Vec::new(),
            details: Default::default(),
        }
    }

    /// Starts again from the log as it would be under a new id.
    fn into_copy(self) -> Result<Self> {
        let (vac, path) = (self.vac, &self.source.location.log.clone());
        let fork = self.source.adapter.fork(&self.target()).or_fail("copy", path)?;
        let handle = Handle { location: fork.location, ..self.source.clone() };
        let log: Arc<dyn Source> = Arc::new(self.draft.with(fork.rewrite.splices).or_fail("copy", path)?);
        let beside = Beside { changes: fork.rewrite.files, ..self.beside };
        let own = Draft::join([(log.clone(), Span::new(beside.inherited, log.size()))]);
        drop(self.session);
        let (session, fingerprint) =
            rayon::join(|| handle.read(vac, log.as_ref(), &beside), || Fingerprint::of(own.as_ref()));
        let loaded = Loaded {
            file: self.original,
            log,
            bases: Vec::new(),
            session: session?,
            openness: self.openness,
        };
        let mut copy = Self::start(vac, self.source, loaded, beside);
        copy.start.fingerprint = fingerprint.or_fail("read", path)?;
        let session = NewSession { handle, side_files: fork.side_files };
        Ok(Self { own, copy: Some(session), destination: Destination::Copy, ..copy })
    }

    pub fn handle(&self) -> &Handle<'a> {
        self.copy.as_ref().map_or(&self.source, |copy| &copy.handle)
    }

    /// The session that the user named, for commands that vac suggests.
    pub fn source(&self) -> &Handle<'a> {
        &self.source
    }

    pub fn is_copy(&self) -> bool {
        self.copy.is_some()
    }

    /// Whether a client may be appending to the file that will be replaced.
    pub fn is_live(&self) -> bool {
        self.destination == Destination::Forced && self.openness != Openness::Closed
    }

    /// Which items an edit has to leave alone: those of a turn that a client is still working on.
    pub fn spared(&self) -> impl Fn(&Item) -> bool + use<> {
        let turn = self.session.turn_in_progress().filter(|_| self.is_live());
        move |item| item.is_sent() && Some(item.turn) == turn
    }

    pub fn apply(&mut self, intents: &[Intent]) -> Result<()> {
        let rewrite = self.splices_for(intents)?;
        self.rewrite(rewrite)
    }

    fn splices_for(&self, intents: &[Intent]) -> Result<Rewrite> {
        intent::rewrite(self.source.adapter, &self.session, &self.draft, intents)
            .or_fail("edit", &self.source.location.log)
    }

    /// Removes calls with their results, and all thinking, which would be left with nothing after it.
    pub fn remove_calls(&mut self, calls: &[usize], with_traces: bool) -> Result<()> {
        if calls.is_empty() {
            return Ok(());
        }
        let rewrite = calls::remove(self.source.adapter, &self.session, &self.draft, calls, with_traces);
        self.rewrite(rewrite.or_fail("edit", &self.source.location.log)?)?;
        self.drop_thinking()?;
        // A message that merging leaves empty is filled in the second round.
        for _ in 0..2 {
            let (mut mends, mut lines) = (Rewrite::default(), std::collections::HashSet::new());
            let emptied = self.session.faults.iter().filter(|fault| fault.code == Code::BlankText);
            emptied
                .filter(|fault| fault.mend.splices.iter().all(|splice| lines.insert(splice.span)))
                .for_each(|fault| mends.extend(fault.mend.clone()));
            self.rewrite(mends)?;
        }
        Ok(())
    }

    pub fn drop_thinking(&mut self) -> Result<()> {
        let thinking = self.stale_thinking(0);
        self.apply(&thinking)
    }

    fn target(&self) -> Target<'_> {
        Target {
            location: &self.handle().location,
            session: &self.session,
            log: &self.draft,
            beside: &self.beside,
        }
    }

    pub fn rewrite(&mut self, rewrite: Rewrite) -> Result<()> {
        if rewrite.is_empty() {
            return Ok(());
        }
        let in_bases = rewrite.splices.iter().filter(|splice| splice.span.start < self.beside.inherited);
        let growth: i64 = in_bases.map(|splice| splice.with.len() as i64 - splice.span.len() as i64).sum();
        self.beside.inherited = self.beside.inherited.saturating_add_signed(growth);
        let draft = self.draft.with(rewrite.splices).or_fail("edit", &self.source.location.log)?;
        rewrite.files.into_iter().for_each(|file| self.beside.change(file));
        self.replace_draft(draft)
    }

    fn replace_draft(&mut self, draft: Draft) -> Result<()> {
        self.session = Session::default();
        self.session = self.handle().read(self.vac, &draft, &self.beside)?;
        self.draft = draft;
        self.leave_unsent();
        Ok(())
    }

    /// After history has come back, neither the old size nor the recorded one can be trusted alone.
    pub fn recalibrate(&mut self) {
        if self.session.contents.len() > self.start.contents.len() {
            self.calibration = Context { scale: self.session.context.scale.max(1.0), ..self.session.context };
            self.start.measured = self.start.context.tokens;
        }
    }

    /// The size of the draft's context.
    pub fn tokens(&self) -> u64 {
        // The little that an edit left is a poor scale for all that comes back.
        if let Some(undoing) = &self.undoing {
            return self.start.context.tokens.saturating_add_signed(undoing.freed);
        }
        (self.calibration.measure(&self.session) + self.start.context.tokens)
            .saturating_sub(self.start.measured)
    }

    /// The position in the request from which the model would see something else.
    fn first_change(&self) -> Option<usize> {
        let (was, now) = (&self.start.contents, &self.session.contents);
        let same = was
            .iter()
            .zip(now)
            .take_while(|((was, _), (now, _))| self.draft.in_base(*now) == Some(*was))
            .count();
        now.get(same).map(|(_, position)| *position).or((same < was.len()).then_some(self.session.sent.len()))
    }

    /// The tokens at the start of the request that the prompt cache still covers.
    pub fn unchanged_tokens(&self) -> u64 {
        let unchanged = self.session.sent_items().take(self.first_change().unwrap_or(usize::MAX));
        self.calibration.starting + unchanged.map(|(_, item)| self.calibration.tokens_of(item)).sum::<u64>()
    }

    /// Intents to drop the thinking from a position on, noted among the changes.
    fn stale_thinking(&mut self, from: usize) -> Vec<Intent> {
        // Thinking that an undo brings back is signed for the conversation that comes back with it.
        let is_stale = |item: &Item| {
            let is_newer = |undoing: &Undoing| {
                self.draft
                    .in_base(item.span)
                    .is_some_and(|span| span.start >= self.beside.inherited + undoing.size)
            };
            item.is_bound_thinking() && self.undoing.as_ref().is_none_or(is_newer)
        };
        let stale = self.session.sent_items().skip(from).filter(|(_, item)| is_stale(item));
        let intents: Vec<_> = stale.map(|(id, _)| Intent::DropThinking(id)).collect();
        let blocks = counted(intents.len(), "thinking block");
        self.changes
            .extend((!intents.is_empty()).then(|| format!("drop {blocks} that the change would invalidate")));
        intents
    }

    /// If the model would see a change: drops the thinking whose signature that breaks, and tells
    /// the client the new size, which it would otherwise take from before the edit.
    pub fn settle(&mut self) -> Result<()> {
        let Some(first_change) = self.first_change() else { return Ok(()) };
        let intents = self.stale_thinking(first_change);
        let freed: u64 = intents
            .iter()
            .filter_map(Intent::item)
            .map(|id| self.calibration.tokens_of(&self.session.items[id]))
            .sum();
        let mut rewrite = self.splices_for(&intents)?;
        let size = Context { tokens: self.tokens().saturating_sub(freed), ..self.calibration };
        self.source
            .adapter
            .resize(&self.target(), size, &mut rewrite)
            .or_fail("edit", &self.source.location.log)?;
        self.rewrite(rewrite)
    }

    /// For a result that is known to be right whatever it holds.
    pub fn tolerate_all(&mut self) {
        self.tolerated = fault_counts(&self.session);
    }

    fn refuse_read_only(&self) -> Result<()> {
        match &self.session.read_only {
            Some(why) if self.destination != Destination::Trial => Err(refused(why)),
            _ => Ok(()),
        }
    }

    /// Real logs are imperfect already, so the rule is: nothing new.
    fn verify(&self) -> Result<()> {
        let counts = fault_counts(&self.session);
        let new = self
            .session
            .faults
            .iter()
            .find(|fault| counts[&fault.code] > self.tolerated.get(&fault.code).copied().unwrap_or(0));
        let flaw = match new {
            Some(fault) => format!("be damaged ({}: {})", fault.code, fault.detail),
            None if !self.may_cut_dialogue && dialogue_bytes(&self.session) < self.start.dialogue_bytes => {
                "lose dialogue".into()
            }
            None => return Ok(()),
        };
        Err(refused(&format!("the result would {flaw}"))
            .hint(format!("look at the session with `{}`", self.source.command("doctor", &[]))))
    }

    /// Checks the result and makes it a plan. Call [`Self::settle`] first.
    pub fn finish(mut self, command: &str) -> Result<Plan<'a>> {
        let draft = self.own_draft()?;
        if !draft.is_unchanged() {
            self.refuse_read_only()?;
        }
        if !draft.is_unchanged() && matches!(self.destination, Destination::InPlace | Destination::Forced) {
            self.source.adapter.check_index(&self.source.location).map_err(|error| {
                refused(&error.to_string())
                    .hint("--copy writes the result as a new session, which needs no change to it")
            })?;
            let followed =
                self.source.adapter.follow_offsets(&self.source.location, &|offset| draft.moved(offset));
            let untouched: Vec<_> = followed
                .into_iter()
                .filter(|file| self.beside.changes.iter().all(|other| other.path != file.path))
                .collect();
            self.beside.changes.extend(untouched);
        }
        self.verify()?;
        let companions = self.beside.changes.iter().map(|file| Companion {
            name: file.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            before: self.start.beside.read(&file.path).ok(),
            after: file.content.clone(),
        });
        let location = &self.handle().location;
        let record = Record {
            command: command.into(),
            time: self.vac.host.now,
            layout: self.source.adapter.layout().into(),
            root: location.root.to_string_lossy().into_owned(),
            log: location.log.to_string_lossy().into_owned(),
            before: self.start.fingerprint.clone(),
            after: self.start.fingerprint.clone(),
            tokens_before: self.start.context.tokens,
            tokens_after: self.session.context.tokens,
            faults_before: self.start.faults.clone(),
            backup: None,
            undoes: self.undoing.take().map(|undoing| undoing.operation),
            created: None,
        };
        Ok(Plan {
            companions: companions.collect(),
            forced: self.is_live(),
            source: self.source,
            original: self.original,
            copy: self.copy,
            draft,
            record,
            result: self.session,
            was_estimated: self.start.context.estimated,
            changes: self.changes,
            remarks: self.remarks,
            details: self.details,
        })
    }
}
