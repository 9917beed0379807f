//! The library's imports point one way.

use std::fs;
use std::path::Path;

#[test]
fn a_module_imports_only_from_those_listed_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let index = fs::read_to_string(source.join("lib.rs")).unwrap();
    let modules: Vec<_> =
        index.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
    let paths = regex_lite::Regex::new(r"crate::(\{[^;]*\}|\w+)").unwrap();
    for (place, module) in modules.iter().enumerate() {
        let tops = [source.join(module), source.join(module).with_extension("rs")];
        let files =
            tops.iter().flat_map(walkdir::WalkDir::new).flatten().filter(|entry| entry.file_type().is_file());
        let texts: Vec<_> = files.map(|file| fs::read_to_string(file.path()).unwrap()).collect();
        assert!(!texts.is_empty(), "{module}");
        for path in texts.iter().flat_map(|text| paths.find_iter(text)) {
            let mut words = path.as_str().split(|c: char| !c.is_alphanumeric() && c != '_');
            assert_eq!(words.find(|word| modules[place + 1..].contains(word)), None, "in {module}");
        }
    }
}
