# shellcheck shell=bash disable=SC2034,SC2154
# How tests/cross/run builds for Windows, and runs that under wine.

target=x86_64-pc-windows-gnu
packages=(gcc-mingw-w64-x86-64-posix=x86_64-w64-mingw32-gcc-posix g++-mingw-w64-x86-64-posix=x86_64-w64-mingw32-g++-posix
    wine=wine wine64)
CC=x86_64-w64-mingw32-gcc-posix
export SUITE_CC=$CC SUITE_CXX=x86_64-w64-mingw32-g++-posix
c_suites=(libzmq)
beyond_the_emulator=()
# This test of pyzmq's hangs if it outruns its subscription, and on Windows a timeout ends the whole run.
export PYTEST_ADDOPTS='-k "not test_blank_root_topic and not pyinstaller"'

# Wine's server takes milliseconds to open a socket, and some tests open thousands.
export ZESTMQ_TEST_DEADLINE=${ZESTMQ_TEST_DEADLINE-1200}

python=$home/windows-python/python.exe python_version=3.11 platforms=(win_amd64)
site_packages=$home/windows-python/Lib/site-packages

# pip goes by the host's markers, uvloop is for Unix, and NumPy 2 needs more of the C runtime than wine 8 has.
list_packages() {
    grep -v '^uvloop\|^numpy' && printf '%s\n' colorama numpy==1.26.4
}

start_emulator() {
    export WINEPREFIX=$home/wine WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml,winedbg.exe= WINEPATH=$prefix/bin
    echo ':wine:M::MZ::/usr/lib/wine/wine64:' >/proc/sys/fs/binfmt_misc/register
    from_conda_forge "${python%/*}" --platform win-64 "python=$python_version"
    chmod +x "$python"
    mkdir -p "$WINEPREFIX"
    # It opens every socket, so they all get its network.
    isolated wineserver --persistent
    trap 'wineserver --kill; wineserver --wait' EXIT
    wineboot --init &>/dev/null
    # Rust's standard library needs this function, which wine 8 lacks.
    "$CC" -shared -xc - -ladvapi32 -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" <<'C'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T size) { return RtlGenRandom(bytes, size); }
C
}
