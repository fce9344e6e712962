# shellcheck shell=bash disable=SC2154
# How the command and the crates are tried, by tests/packaging and by release/check.
# Sourcing this enters a new folder outside $repository, which is removed at the end.

export CARGO_TARGET_DIR=$repository/target/packaging CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cd "$outside" || exit

# Cargo takes what it has built from an earlier revision for fresh.
cargo clean --quiet --manifest-path "$repository/Cargo.toml" --package=zestmq{,-cli,-shm,-tls,-transport,-zmtp}

# Passes messages between two runs of the command that the arguments name.
try_command() {
    local refusal
    timeout 60 "$@" perf --bare pull "ipc://$outside/perf" 64 1000 >/dev/null &
    timeout 60 "$@" perf --bare push "ipc://$outside/perf" 64 1000 >/dev/null
    wait $!
    # Without its feature, Kafka is refused with the line that installs it.
    if refusal=$("$@" copy --from kafka:// --to - 2>&1) || [[ $refusal != *"cargo install --path cli --features kafka" ]]; then
        echo "$0: the default build answers kafka:// with: $refusal" >&2
        exit 1
    fi
}

# Makes a crate named $1 that depends on zestmq as $2 says, and has it pass a message.
try_new_crate() {
    cargo new --quiet --vcs none "$1"
    echo "zestmq = $2" >>"$1/Cargo.toml"
    cat >"$1/src/main.rs" <<'RUST'
use zestmq::blocking::{Pull, Push};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (push, pull) = (Push::new(), Pull::new());
    push.connect(&pull.bind("tcp://127.0.0.1:0")?)?;
    push.send("hello")?;
    assert_eq!(&pull.recv()?[0], b"hello");
    Ok(())
}
RUST
    cargo build --quiet --manifest-path "$1/Cargo.toml"
    timeout 60 "$CARGO_TARGET_DIR/debug/$1"
}

# Unpacks the .crate files of folder $1, has them stand in for the registry's, and depends on them.
try_crates() {
    local file crate
    mkdir .cargo
    echo '[patch.crates-io]' >.cargo/config.toml
    for file in "$1"/*.crate; do
        crate=${file##*/} && crate=${crate%%-[0-9]*}
        mkdir "$crate"
        tar -xzf "$file" -C "$crate" --strip-components 1
        echo "$crate.path = \"$crate\"" >>.cargo/config.toml
    done
    try_new_crate from-package '{ path = "../zestmq", features = ["shm"] }'
}
