//! The modules form layers: each imports only from those before it, so there is no cycle.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: &str = "tuning runtime security report message error settings event queue \
    shared_pool pipes routing pattern kind engine link socket blocking raw rpc export";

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
    for module in root.split("mod ").skip(1).flat_map(names).filter(|&name| name != "simulation") {
        let rank = layers.iter().position(|&it| it == module).expect("every module has a layer");
        let code = code(&source_folder().join(module));
        for name in code.split("crate::").skip(1).flat_map(names) {
            let is_later = homes.get(name).is_some_and(|home| layers[rank + 1..].contains(home));
            assert!(!is_later, "{module} imports {name}");
        }
    }
}

#[test]
fn no_files_of_a_folder_import_each_other_in_a_circle() {
    for folder in ["link", "rpc/client", "rpc/server"] {
        let paths =
            fs::read_dir(source_folder().join(folder)).unwrap().map(|it| it.unwrap().path());
        let mut imports = HashMap::<_, _>::from_iter(paths.map(|path| {
            let code = code(&path).replace("crate::link::", "super::");
            let imported = code.split("super::").skip(1).flat_map(names).map(str::to_owned);
            (path.file_stem().unwrap().to_str().unwrap().to_owned(), Vec::from_iter(imported))
        }));
        while !imports.is_empty() {
            let is_last = |needs: &Vec<String>| needs.iter().all(|it| !imports.contains_key(it));
            let last = imports.iter().find(|(_, needs)| is_last(needs)).map(|it| it.0.clone());
            imports.remove(&last.unwrap_or_else(|| panic!("{folder}: {:?}", imports.keys())));
        }
    }
}
