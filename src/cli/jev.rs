//! The flags of `prune --by jev`.

use vac::jev::{Http, Jev};
use vac::rank::Thresholds;
use vac::text::parse_tokens;
use vac::{Error, Result, Vac};

#[derive(clap::Args)]
#[command(next_help_heading = "With --by jev")]
#[group(id = "jev", multiple = true)]
pub struct Args {
    /// Print what would be sent, and send nothing
    #[arg(long, conflicts_with_all = ["apply", "all"])]
    pub show_request: bool,
    /// In place of a budget: keep a result that is at least this likely to be needed, such as 0.5
    #[arg(long, value_name = "P", value_parser = parse_probability, conflicts_with = "goal")]
    keep_threshold: Option<f64>,
    /// Below this, the call goes too, and leaves a trace [default: the keep threshold]
    #[arg(long, value_name = "P", value_parser = parse_probability, requires = "keep_threshold")]
    call_threshold: Option<f64>,
    /// Calls in this many of the newest messages stay [default: 6]
    #[arg(long, value_name = "N", requires = "keep_threshold")]
    preserve_recent: Option<usize>,
    /// What a truncated result keeps [default: 300]
    #[arg(long, value_name = "CHARS", requires = "keep_threshold")]
    head_chars: Option<usize>,
    /// The most that the state of one request holds [default: 25k]
    #[arg(long, value_name = "TOKENS", value_parser = parse_tokens)]
    max_state_tokens: Option<u64>,
    /// The most that one request holds [default: 30k]
    #[arg(long, value_name = "TOKENS", value_parser = parse_tokens)]
    max_request_tokens: Option<u64>,
}

fn parse_probability(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|probability| (0.0..=1.0).contains(probability))
        .ok_or("expected a number from 0 to 1".into())
}

impl Args {
    pub fn is_given(&self) -> bool {
        self.show_request
            || self.keep_threshold.is_some()
            || self.max_state_tokens.or(self.max_request_tokens).is_some()
    }

    pub fn thresholds(&self) -> Option<Thresholds> {
        let result = self.keep_threshold?;
        Some(Thresholds {
            result,
            call: self.call_threshold.unwrap_or(result),
            recent_messages: self.preserve_recent.unwrap_or(6),
            head_chars: self.head_chars.unwrap_or(300),
        })
    }

    pub fn client(&self, vac: &Vac) -> Result<Jev<Http>> {
        let mut jev = Jev::from_settings(vac)?;
        jev.limits.state_tokens = self.max_state_tokens.unwrap_or(jev.limits.state_tokens);
        jev.limits.request_tokens = self.max_request_tokens.unwrap_or(jev.limits.request_tokens);
        if self.show_request { Ok(jev) } else { jev.with_key().map_err(Error::unchanged) }
    }
}
