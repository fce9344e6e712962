//! Turns the numbers in the headers into Rust constants, so that they are written once.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=include");
    let (mut signed, mut unsigned) = (String::new(), String::new());
    let headers =
        fs::read_to_string("include/zmq.h")? + &fs::read_to_string("include/zmq_draft.h")?;
    for line in headers.lines() {
        if let ["#define", name, value, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            && value.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        {
            let fitting = if value.starts_with('-') { "i32" } else { "u32" };
            signed += &format!("pub const {name}: i32 = {value};\n");
            unsigned += &format!("pub const {name}: {fitting} = {value};\n");
        }
    }
    let folder = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(Path::new(&folder).join("signed.rs"), signed)?;
    fs::write(Path::new(&folder).join("unsigned.rs"), unsigned)
}
