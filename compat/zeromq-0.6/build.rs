//! Tells the shared source which version it stands in for.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(zeromq_0_6)");
    println!("cargo::rustc-cfg=zeromq_0_6");
}
