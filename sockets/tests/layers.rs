//! The modules form layers: each imports only from those before it, so there is no cycle.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: &str = "tuning runtime context quirks stats load security peer message error options \
    event queue shared_pool pipes routing pattern kind aliases engine link socket proxy blocking raw rpc export";

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// A file or a folder of them, without comments and tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return entries.filter(|path| !path.ends_with("tests.rs")).map(|it| code(&it)).collect();
    }
    let text = fs::read_to_string(path.with_extension("rs")).unwrap();
    Vec::from_iter(text.lines().filter(|line| !line.trim().starts_with("//"))).join("\n")
}

/// The names at the start of `text`: one, or a list in braces.
fn names(text: &str) -> Vec<&str> {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    match text.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(is_separator).collect(),
        None => text.split(is_separator).take(1).collect(),
    }
}

#[test]
fn no_module_imports_a_later_one() {
    let (layers, root) = (Vec::from_iter(LAYERS.split(' ')), code(&source_folder().join("lib")));
    let mut homes = HashMap::<_, _>::from_iter(layers.iter().map(|&module| (module, module)));
    for (module, exported) in root.split("pub use ").skip(1).filter_map(|it| it.split_once("::")) {
        homes.extend(names(exported).into_iter().map(|name| (name, module)));
    }
    homes.remove("");
    for module in root
        .split("mod ")
        .skip(1)
        .flat_map(names)
        .filter(|&name| !matches!(name, "simulation" | "testing"))
    {
        let rank = layers.iter().position(|&it| it == module).expect("every module has a layer");
        let code = code(&source_folder().join(module));
        for name in code.split("crate::").skip(1).flat_map(names) {
            let is_later = homes.get(name).is_some_and(|home| layers[rank + 1..].contains(home));
            assert!(!is_later, "{module} imports {name}");
        }
    }
}
