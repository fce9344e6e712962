# shellcheck shell=bash
# What compat/verify and the suites of the C library share. With CARGO_BUILD_TARGET, SUITE_CC and
# SUITE_CXX, as tests/cross/run sets them, ours is built for another system.

compat=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=${CARGO_TARGET_DIR:-${compat%/*}/target}/compat${CARGO_BUILD_TARGET:+-$CARGO_BUILD_TARGET}
prefix=$work/prefix
draft=${compat%/*}/target/draft-libzmq

# A command that fails without a word would otherwise end its suite with an empty log.
set -E
trap '[[ $- != *e* ]] || echo "${BASH_SOURCE[0]}:$LINENO: failed: $BASH_COMMAND" >&2' ERR

# Builds and installs our library in $prefix. Suites that run side by side take turns, and leave
# an unchanged library alone, since another may have it loaded.
install_ours() {
    mkdir -p "$work"
    (
        flock 9
        CARGO_TERM_QUIET=true DESTDIR=$work/stage "$compat/libzmq/install" "$prefix" >/dev/null
        diff -rq "$work/stage$prefix" "$prefix" &>/dev/null || { rm -rf "$prefix" && cp -a "$work/stage$prefix" "$prefix"; }
    ) 9>"$work/install.lock"
}

# Runs a command in a network of its own that has only loopback.
isolated() {
    unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
}

# Runs a command with the system's libzmq ("real"), one with the drafts ("draft"), or ours ("ours").
on() {
    local -A libraries=([real]='' [draft]=$draft/lib [ours]=$prefix/lib)
    LD_LIBRARY_PATH=${libraries[$1]} isolated "${@:2}"
}

# Makes an empty folder in $work and enters it.
enter() {
    rm -rf "${work:?}/$1" && mkdir -p "$work/$1" && cd "$work/$1" || exit
}

# Puts the tests of pyzmq $1 in ./suite, away from its source's zmq folder, which Python $2 would import.
download_pyzmq_suite() {
    "$2" -m pip download --no-binary pyzmq --no-deps "pyzmq==$1"
    tar -xzf "pyzmq-$1.tar.gz"
    mkdir "pyzmq-$1/suite"
    mv "pyzmq-$1/pytest.ini" "$(dirname "$(find "pyzmq-$1" -path '*/tests/test_socket.py')")" "pyzmq-$1/suite"
    mv "pyzmq-$1/suite" .
}

compare() {
    /usr/bin/python3 "$compat/suites/compare.py" "$@"
}

# Gives test $3 up to $1 more tries with command $2, and names it each time.
passes_again() {
    local try
    for ((try = 0; try < $1; try++)); do
        echo "Run again: $3" >&2
        ! "$2" "$3" || return 0
    done
    return 1
}

# Other projects' tests race a subscription or a short sleep, which either library can lose on a
# busy machine, and one loss can fail the rest of its file. So a few that passed in real/outcomes
# and failed in ours/outcomes get $1 more tries alone. One with no outcome hung or crashed, and gets
# none. Nor do those in the file $3, if given. Command $2 gets the test, and writes again/outcomes.
retry_failures() {
    local runner=$2 failed test
    # shellcheck disable=SC2329
    passes_alone() { "$runner" "$1"; grep -qP '\tpassed$' again/outcomes; }
    mapfile -t failed < <(grep -P '\tpassed$' real/outcomes | grep -vxFf ours/outcomes | cut -f1 |
        grep -xFf <(cut -f1 ours/outcomes) | grep -vxFf <(cut -f1 "${3:-/dev/null}") || true)
    [ ${#failed[@]} -le 20 ] || failed=()
    for test in "${failed[@]}"; do
        if passes_again "$1" passes_alone "$test"; then
            { grep -vP "^\Q$test\E\t" ours/outcomes; printf '%s\tpassed\n' "$test"; } >ours/outcomes.new
            mv ours/outcomes.new ours/outcomes
        fi
    done
}
