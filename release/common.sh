# shellcheck shell=bash disable=SC2034
# What the scripts of a release share: what is shipped, where it goes, and the tools.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dist=$repository/target/dist
home=$repository/target/release-work
# shellcheck source=../tests/cross/toolchain.sh
source "$repository/tests/cross/toolchain.sh"

processors=(x86_64 aarch64)
declare -A conda_platforms=([x86_64]=linux-64 [aarch64]=linux-aarch64)
# The oldest that Rust supports.
glibc=2.17
# One wheel each. That of 3.11 uses the stable ABI, and so serves every later Python that has a GIL.
pythons=(3.10 3.11 3.14t)

export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore CARGO_INCREMENTAL=0

step() {
    echo "== [$SECONDS s] $*"
    "$@"
}

# Puts requirements.txt's programs on the path.
provide_tools() {
    local venv=$home/tools
    if ! cmp -s "$repository/release/requirements.txt" "$venv/requirements.txt"; then
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --only-binary :all: --requirement "$repository/release/requirements.txt"
        cp "$repository/release/requirements.txt" "$venv"
    fi
    PATH=$venv/bin:$PATH
}

# Adds the compiler `cc-$1` to the tools, which links against the old glibc of processor $1.
# Sets $system to a folder that holds that glibc, and libgcc_s.
provide_compiler() {
    system=$home/system-$1
    from_conda_forge "$system" --platform "${conda_platforms[$1]}" "sysroot_${conda_platforms[$1]}=$glibc" libgcc
    # zig would link its own unwinder in place of libgcc_s. glibc ends a thread with libgcc_s, as Python does
    # to a daemon thread at exit, and two unwinders on one stack crash.
    cat >"$home/tools/bin/cc-$1" <<SH
#!/usr/bin/env bash
libgcc=$(printf %q "$system/lib/libgcc_s.so.1")
exec cargo-zigbuild zig cc -- -target $1-linux-gnu.$glibc "\${@/#-lgcc_s/"\$libgcc"}"
SH
    printf '%s\n' '#!/bin/sh' 'exec cargo-zigbuild zig ar -- "$@"' >"$home/tools/bin/zig-ar"
    chmod +x "$home"/tools/bin/{"cc-$1",zig-ar}
}

# Fails unless the folder holds a whole release, and sets $version and $revision to that release's.
read_release() {
    [ -f "$dist/SHA256SUMS" ] || { echo "$0: there is no release in $dist: run release/build" >&2; exit 1; }
    (cd "$dist" && sha256sum --quiet --check SHA256SUMS)
    read -r version revision <"$dist/VERSION"
}
