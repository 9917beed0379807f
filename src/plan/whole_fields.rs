//! Pruning by age or by size: whole fields are cut down to their opening, one after another.

use vac_adapters::note::{MEDIA_NOTE_BYTES, STUB_BYTES};
use vac_adapters::{Context, Intent, Item, ItemId, Keep, Kind, Session, counted};

use super::Revision;
use crate::Result;

/// However hard the prune, a prompt keeps this much as an anchor.
const PROMPT_OPENING: usize = 200;
/// A smaller gain is not worth a stub.
const MIN_GAIN_BYTES: u64 = 40;

#[derive(Clone, Copy)]
pub struct Cutter {
    pub largest_first: bool,
    /// Whether dialogue may be cut too.
    pub hard: bool,
    /// How many characters a shortened field keeps.
    pub max_field: usize,
}

struct Candidate {
    /// In the request.
    position: usize,
    /// Lower tiers go first.
    tier: u8,
    gain: u64,
    intent: Intent,
}

impl Cutter {
    fn tier(&self, item: &Item) -> Option<u8> {
        let tier = match item.kind {
            Kind::Input | Kind::Output if !item.dialogue => 0,
            Kind::Image | Kind::Document if item.call.is_some() => 0,
            Kind::Reply | Kind::Input => 1,
            Kind::Prompt | Kind::Output | Kind::Image | Kind::Document => 2,
            Kind::Notice | Kind::Summary if self.largest_first => 2,
            _ => return None,
        };
        (!item.fixed && (tier == 0 || self.hard)).then_some(tier)
    }

    fn candidate(&self, context: &Context, position: usize, id: ItemId, item: &Item) -> Option<Candidate> {
        let tier = self.tier(item)?;
        let keep = if tier == 2 { self.max_field.max(PROMPT_OPENING) } else { self.max_field };
        let (intent, left) = match item.media {
            Some(_) => (Intent::RemoveMedia(id), MEDIA_NOTE_BYTES),
            None => (Intent::Shorten(id, Keep::Opening(keep)), (keep as u64).saturating_add(STUB_BYTES)),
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
        if self.largest_first {
            candidates.sort_by_key(|candidate| std::cmp::Reverse(candidate.gain));
        } else {
            // The model has yet to see the newest results, and the last exchange is not old.
            candidates.retain(|candidate| {
                candidate.position <= newest_message
                    && (candidate.tier == 0 || items[candidate.position].1.turn < last_turn)
            });
            candidates.sort_by_key(|candidate| candidate.tier);
        }

        // All thinking after the first change goes too, and counts toward the goal.
        let mut thinking_from = vec![0; items.len() + 1];
        for (position, (_, item)) in items.iter().enumerate().rev() {
            thinking_from[position] = thinking_from[position + 1]
                + if item.is_bound_thinking() { context.tokens_of(item) } else { 0 };
        }
        let (mut intents, mut gained, mut first_change) = (Vec::new(), 0, items.len());
        for mut candidate in candidates {
            if gained + thinking_from[first_change] >= wanted {
                break;
            }
            first_change = first_change.min(candidate.position);
            // A last, large field gives only what is still wanted.
            let excess = (gained + candidate.gain + thinking_from[first_change])
                .saturating_sub(wanted)
                .min(candidate.gain * 9 / 10);
            if let Intent::Shorten(_, Keep::Opening(chars)) = &mut candidate.intent
                && !self.largest_first
                && excess > context.tokens / 20
            {
                // Escapes make a text longer in bytes than in characters.
                *chars += context.bytes_of_tokens(excess) as usize * 85 / 100;
            }
            gained += candidate.gain;
            intents.push(candidate.intent);
        }
        (intents, (gained + thinking_from[first_change]).min(wanted))
    }
}

pub fn apply(revision: &mut Revision, cutter: Cutter, wanted: u64) -> Result<()> {
    let session = &revision.session;
    let (intents, _) = cutter.select(session, &revision.calibration, wanted, revision.spared());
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
    revision.may_cut_dialogue |= cutter.hard;
    revision.apply(&intents)
}
