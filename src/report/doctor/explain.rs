//! The manual's page on findings, served a section at a time.

use vac_adapters::Code;

const PAGE: &str = include_str!("../../../docs/findings.md");

pub fn explain(code: Code) -> Option<&'static str> {
    let (_, rest) = PAGE.split_once(&format!("\n### {code}\n"))?;
    rest.split("\n#").next().map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_has_its_symptom_cause_and_fix() {
        for &code in Code::ALL {
            let text = explain(code).unwrap_or_default();
            assert!(["You see:", "Cause:", "Fix:"].iter().all(|part| text.contains(part)), "{code}");
            assert_eq!(serde_json::to_value(code).unwrap(), code.to_string());
        }
    }
}
