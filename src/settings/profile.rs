//! How the two factors make a score, and the floor that it has to reach. The JSON is that of
//! compact-adviser's profiles.

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    version: u32,
    coordination_weight: f64,
    /// Points of usage and floor.
    floors: Vec<(f64, f64)>,
}

impl Default for Profile {
    fn default() -> Self {
        Self { version: 1, coordination_weight: 0.5, floors: vec![(0.1, 0.9), (0.9, 0.5)] }
    }
}

fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

impl Profile {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text == "default" {
            return Ok(Self::default());
        }
        let profile: Self = serde_json::from_str(text)
            .map_err(|error| format!("expected `default` or a profile: {error}"))?;
        let mut numbers = profile
            .floors
            .iter()
            .flat_map(|&(usage, floor)| [usage, floor])
            .chain([profile.coordination_weight]);
        let is_valid = profile.version == 1
            && (1..=8).contains(&profile.floors.len())
            && numbers.all(|number| (0.0..=1.0).contains(&number))
            && profile.floors.windows(2).all(|pair| pair[0].0 < pair[1].0 && pair[0].1 >= pair[1].1);
        let rule = "expected version 1, numbers from 0 to 1, and 1 to 8 floors that never rise as usage does";
        is_valid.then_some(profile).ok_or(rule.into())
    }

    pub fn score(&self, finished: f64, hands_on: f64) -> f64 {
        rounded(finished * (1.0 - self.coordination_weight * (1.0 - hands_on)))
    }

    pub fn floor(&self, usage: f64) -> f64 {
        let next = self.floors.partition_point(|&(at, _)| at <= usage);
        let (from, to) = (self.floors[next.saturating_sub(1)], self.floors[next.min(self.floors.len() - 1)]);
        let way = if to.0 > from.0 { (usage - from.0) / (to.0 - from.0) } else { 0.0 };
        rounded(from.1 + way * (to.1 - from.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_slides_and_is_flat_beyond_its_ends() {
        let floors = [0.0, 0.1, 0.3, 0.7, 0.9, 1.4].map(|usage| Profile::default().floor(usage));
        assert_eq!(floors, [0.9, 0.9, 0.8, 0.6, 0.5, 0.5]);
    }

    #[test]
    fn a_floor_that_rises_is_refused() {
        let parse =
            |floors| Profile::parse(&format!(r#"{{"version":1,"coordinationWeight":0,"floors":{floors}}}"#));
        assert_eq!(parse("[[0.5,0.7]]").unwrap().floor(0.9), 0.7);
        assert!(parse("[[0.1,0.5],[0.9,0.6]]").is_err() && parse("[]").is_err());
    }
}
