# shellcheck shell=bash disable=SC2154
# How to get tools, and Rust's standard library for another system. They are kept in the folder $home.

from_conda_forge() {
    [ ! -d "$1" ] || return 0
    command -v micromamba >/dev/null || { echo "$0: install micromamba, which fetches ${*:2}" >&2; exit 1; }
    rm -rf "$1.new"
    micromamba create --quiet --yes --prefix "$1.new" --relocate-prefix "$1" --channel conda-forge "${@:2}"
    mv "$1.new" "$1"
}

# Sets one of Cargo's options for $target.
configure() {
    export "CARGO_TARGET_$(tr a-z- A-Z_ <<<"$target")_$1=$2"
}

# Uses the toolchain's standard library for $target, or else builds one from its source, once.
provide_std() {
    [ ! -d "$(rustc --print target-libdir --target "$target")" ] || return 0
    local version sysroot libraries
    version=$(rustc --version | cut -d' ' -f2)
    sysroot=$home/rust-$version libraries=$home/rust-$version/lib/rustlib/$target/lib
    from_conda_forge "$sysroot" "rust-src=$version"
    if [ ! -d "$libraries" ]; then
        rm -rf "$home/std" && mkdir -p "$home/std/src" "${libraries%/*}" && touch "$home/std/src/lib.rs"
        printf '%s\n' '[package]' 'name = "empty"' 'edition = "2024"' '[workspace]' >"$home/std/Cargo.toml"
        # Release builds link with LTO, which needs the bitcode.
        RUSTFLAGS=-Cembed-bitcode=yes RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$sysroot/lib/rustlib/src/rust/library \
            cargo build --quiet --release -Zbuild-std=std,test --target "$target" \
            --manifest-path "$home/std/Cargo.toml" --target-dir "$home/std"
        mv "$home/std/$target/release/deps" "$libraries"
    fi
    configure RUSTFLAGS "--sysroot=$sysroot"
    configure RUSTDOCFLAGS "--sysroot=$sysroot"
}
