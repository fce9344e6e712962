# shellcheck shell=bash disable=SC2034,SC2154
# How tests/cross/run builds for aarch64 Linux, and runs that under qemu.

target=aarch64-unknown-linux-gnu
packages=(gcc-aarch64-linux-gnu=aarch64-linux-gnu-gcc g++-aarch64-linux-gnu=aarch64-linux-gnu-g++ libc6-dev-arm64-cross
    qemu-user=qemu-aarch64)
CC=aarch64-linux-gnu-gcc
export SUITE_CC=$CC SUITE_CXX=aarch64-linux-gnu-g++
c_suites=(libzmq differential)

beyond_the_emulator=(
    # qemu's own memory counts as the program's.
    little_memory a_frame_that_memory_cannot_hold
    # It ignores a program's own limit on addresses, and its advice to free shared pages.
    no_addresses_to_spare an_idle_one_gives_its_memory_back
    # It aborts when a child of a threaded program starts a thread.
    a_childs_own_sockets_work no_lock_of_a_busy_parent
    # Its namespace has no user but root, whom a limit on threads does not bind.
    a_limit_on_threads
    # It lacks TCGETS2, and so a terminal's raw mode.
    every_way_out_restores keeps_warnings_out_of_the_table the_table_escapes_scrolls
    # It lacks the options of a multicast interface.
    multicast::
)
forks_a_thread='a_forked_child or a_forked_daemon or term_in_a_child or multiprocessing_workers[fork]'
export PYTEST_ADDOPTS="-k 'not ($forks_a_thread or test_limits.py or pyinstaller)'"
# A child's thread again, a count of threads that includes qemu's own, and socket options that it cannot read back.
export SKIPPED_SCENARIOS='a_forked_child_makes_its_own_context a_forked_daemon_keeps_its_files background_threads listener_options'

# Unoptimised, the tests would take qemu hours. Their assertions stay on.
export CARGO_PROFILE_DEV_OPT_LEVEL=1

python=$home/aarch64-python/bin/python python_version=3.14
platforms=(linux_aarch64 manylinux2014_aarch64 manylinux_2_{26,27,28,34}_aarch64)
site_packages=$home/aarch64-python/lib/python$python_version/site-packages

# The Rust tests' peers stay on the host, where libzmq has its drafts and runs at full speed.
python_of_peers=$repository/target/test-venv/bin/python

list_packages() {
    grep -v '^mq-bridge\|^pynacl'
}

start_emulator() {
    # With glib's own allocator, qemu can hang in a new child, on a lock that another thread held at the fork.
    export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu G_SLICE=always-malloc
    # An ELF file whose machine field, at offset 18, says aarch64.
    printf '%s\n' ":aarch64:M:18:\\xb7\\x00::$(command -v qemu-aarch64):" >/proc/sys/fs/binfmt_misc/register
    from_conda_forge "${python%/bin/*}" --platform linux-aarch64 "python=$python_version=*_cp*"
}
