//! `prune`: frees a share of the context, without a summary.

use vac_adapters::note::{MEDIA_NOTE_BYTES, STUB_BYTES};
use vac_adapters::{Context, Intent, Item, ItemId, Kind, Session, counted};

use super::{Plan, Revision};
use crate::{Result, text};

/// However hard the prune, a prompt keeps this much as an anchor.
const PROMPT_OPENING: usize = 200;
/// A smaller gain is not worth a stub.
const MIN_GAIN_BYTES: u64 = 40;

#[derive(Clone, Copy)]
pub enum Goal {
    FreePercent(f64),
    Tokens(u64),
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Order {
    /// Oldest first
    Age,
    /// Largest first
    Size,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Tool outputs and large tool inputs
    Outputs,
    /// Then old replies, then long prompts
    Hard,
}

#[derive(Clone, Copy)]
pub struct Policy {
    pub goal: Goal,
    pub order: Order,
    pub mode: Mode,
    /// How many characters a shortened field keeps.
    pub max_field: usize,
}

impl Goal {
    pub fn target(self, tokens: u64) -> u64 {
        match self {
            Self::FreePercent(percent) => (tokens as f64 * (1.0 - percent / 100.0)) as u64,
            Self::Tokens(target) => target,
        }
    }
}

struct Candidate {
    /// In the request.
    position: usize,
    /// Lower tiers go first.
    tier: u8,
    gain: u64,
    intent: Intent,
}

impl Policy {
    fn tier(&self, item: &Item) -> Option<u8> {
        let tier = match item.kind {
            Kind::Input | Kind::Output if !item.dialogue => 0,
            Kind::Image | Kind::Document if item.call.is_some() => 0,
            Kind::Reply | Kind::Input => 1,
            Kind::Prompt | Kind::Output | Kind::Image | Kind::Document => 2,
            Kind::Notice | Kind::Summary if self.order == Order::Size => 2,
            _ => return None,
        };
        (!item.fixed && (tier == 0 || self.mode == Mode::Hard)).then_some(tier)
    }

    fn candidate(&self, context: &Context, position: usize, id: ItemId, item: &Item) -> Option<Candidate> {
        let tier = self.tier(item)?;
        let keep = if tier == 2 { self.max_field.max(PROMPT_OPENING) } else { self.max_field };
        let (intent, left) = match item.media {
            Some(_) => (Intent::RemoveMedia(id), MEDIA_NOTE_BYTES),
            None => (Intent::Shorten(id, keep), (keep as u64).saturating_add(STUB_BYTES)),
        };
        let gain = context.tokens_of(item).saturating_sub(context.tokens_of_text(left.min(u32::MAX.into())));
        (gain > context.tokens_of_text(MIN_GAIN_BYTES)).then_some(Candidate { position, tier, gain, intent })
    }

    /// The intents that free `wanted` tokens, or as many as can be, and how many they free.
    pub fn select(
        &self,
        session: &Session,
        context: &Context,
        wanted: u64,
        spared: impl Fn(&Item) -> bool,
    ) -> (Vec<Intent>, u64) {
        let items: Vec<_> = session.sent_items().collect();
        let newest_message =
            items.iter().rposition(|(_, item)| matches!(item.kind, Kind::Reply | Kind::Call)).unwrap_or(0);
        let last_turn = items.last().map_or(0, |(_, item)| item.turn);
        let candidates = items.iter().enumerate().filter(|(_, (_, item))| !spared(item));
        let mut candidates: Vec<_> = candidates
            .filter_map(|(position, (id, item))| self.candidate(context, position, *id, item))
            .collect();
        match self.order {
            Order::Size => candidates.sort_by_key(|candidate| std::cmp::Reverse(candidate.gain)),
            Order::Age => {
                // The model has yet to see the newest results, and the last exchange is not old.
                candidates.retain(|candidate| {
                    candidate.position <= newest_message
                        && (candidate.tier == 0 || items[candidate.position].1.turn < last_turn)
                });
                candidates.sort_by_key(|candidate| candidate.tier);
            }
        }

        // All thinking after the first change goes too, and counts toward the goal.
        let mut thinking_from = vec![0; items.len() + 1];
        for (position, (_, item)) in items.iter().enumerate().rev() {
            thinking_from[position] = thinking_from[position + 1]
                + if item.kind == Kind::Thinking { context.tokens_of(item) } else { 0 };
        }
        let (mut intents, mut gained, mut first_change) = (Vec::new(), 0, items.len());
        for candidate in candidates {
            if gained + thinking_from[first_change] >= wanted {
                break;
            }
            gained += candidate.gain;
            first_change = first_change.min(candidate.position);
            intents.push(candidate.intent);
        }
        (intents, gained + thinking_from[first_change])
    }
}

/// Applies `policy` to the revision, and gives the size that it aimed at.
pub fn apply(revision: &mut Revision, policy: Policy) -> Result<u64> {
    let (session, tokens) = (&revision.session, revision.tokens());
    let target = policy.goal.target(tokens);
    let (intents, _) =
        policy.select(session, &revision.calibration, tokens.saturating_sub(target), revision.spared());
    let actions = [
        (Kind::Output, "shorten", "tool output"),
        (Kind::Input, "shorten", "tool input"),
        (Kind::Image, "remove", "image"),
        (Kind::Document, "remove", "document"),
        (Kind::Reply, "shorten", "old answer"),
        (Kind::Prompt, "shorten", "long prompt"),
        (Kind::Notice, "shorten", "client note"),
        (Kind::Summary, "shorten", "compaction text"),
    ];
    for (kind, verb, noun) in actions {
        let count =
            intents.iter().filter_map(Intent::item).filter(|&id| session.items[id].kind == kind).count();
        revision.changes.extend((count > 0).then(|| format!("{verb} {}", counted(count, noun))));
    }
    revision.may_cut_dialogue |= policy.mode == Mode::Hard;
    revision.apply(&intents)?;
    Ok(target)
}

pub fn plan(mut revision: Revision<'_>, policy: Policy) -> Result<Plan<'_>> {
    let before = revision.tokens();
    let target = apply(&mut revision, policy)?;
    revision.settle()?;
    if revision.tokens() > target + before / 100 {
        let shortfall = shortfall(&revision, policy, before, target);
        revision.remarks.push(shortfall);
    }
    revision.finish("prune")
}

fn shortfall(revision: &Revision, policy: Policy, before: u64, target: u64) -> String {
    let (context, after) = (&revision.calibration, revision.tokens());
    let dialogue = revision
        .session
        .sent_items()
        .filter(|(_, item)| item.dialogue)
        .map(|(_, item)| context.tokens_of(item))
        .sum();
    let next_step = match policy.mode {
        Mode::Outputs if dialogue > before / 20 => " `--mode hard` shortens old dialogue too.",
        _ if policy.max_field > 0 => " A smaller `--max-field` frees a little more.",
        _ => "",
    };
    format!(
        "This frees {}%, short of the {}% asked for. What stays is {} tokens of starting context, {} of dialogue, and {} of calls, stubs and short or newest results.{next_step}",
        text::percent(before.saturating_sub(after), before),
        text::percent(before - target, before),
        text::tokens(context.starting),
        text::tokens(dialogue),
        text::tokens(after.saturating_sub(context.starting + dialogue)),
    )
}
