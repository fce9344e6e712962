# shellcheck shell=bash disable=SC2034
# What the scripts of a release share: what is shipped, where it goes, and the tools.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dist=$repository/target/dist
home=$repository/target/release-work
# shellcheck source=../tests/cross/toolchain.sh
source "$repository/tests/cross/toolchain.sh"

processors=(x86_64 aarch64)
# The oldest that Rust supports.
glibc=2.17
# One wheel each. That of 3.11 uses the stable ABI, and so serves every later Python that has a GIL.
pythons=(3.10 3.11 3.14t)

export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore CARGO_INCREMENTAL=0

step() {
    echo "== [$SECONDS s] $*"
    "$@"
}

# Puts requirements.txt's programs on the path, with `cc-PROCESSOR`, which links against the old glibc.
provide_tools() {
    local venv=$home/tools processor
    if ! cmp -s "$repository/release/requirements.txt" "$venv/requirements.txt"; then
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --only-binary :all: --requirement "$repository/release/requirements.txt"
        cp "$repository/release/requirements.txt" "$venv"
    fi
    PATH=$venv/bin:$PATH
    for processor in "${processors[@]}"; do
        write_program "$venv/bin/cc-$processor" cargo-zigbuild zig cc -- -target "$processor-linux-gnu.$glibc"
    done
    write_program "$venv/bin/zig-ar" cargo-zigbuild zig ar --
}

# Writes a program $1 that runs the other words, followed by its own arguments.
write_program() {
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$1"
    chmod +x "$1"
}

# Fails unless the folder holds a whole release, and sets $version and $revision to that release's.
read_release() {
    [ -f "$dist/SHA256SUMS" ] || { echo "$0: there is no release in $dist: run release/build" >&2; exit 1; }
    (cd "$dist" && sha256sum --quiet --check SHA256SUMS)
    read -r version revision <"$dist/VERSION"
}
