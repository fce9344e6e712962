"""Runs a command on a terminal, and obeys lines on standard input.

`see TEXT` prints, as JSON, the rows of the next screen that has TEXT in it; `type KEYS`,
`resize COLUMNS LINES` and `signal NAME` act; `end` prints how the command left the terminal.
"""

import fcntl
import json
import os
import re
import signal
import struct
import subprocess
import sys
import termios

ours, theirs = os.openpty()
settings = termios.tcgetattr(theirs)


def resize(columns, lines):
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))


def screens():
    """Each whole drawing. Only the sequences that place, clear and style a row are removed."""
    unread = b""
    while True:
        *drawings, unread = (unread + os.read(ours, 1 << 16)).split(b"\x1b[1;1H")
        for drawing in drawings:
            rows = re.split(r"\x1b\[\d+;1H", drawing.decode())
            yield [re.sub(r"\x1b\[(K|0m|7m)", "", row) for row in rows]


resize(100, 12)
command = subprocess.Popen(
    sys.argv[1:],
    stdin=theirs,
    stdout=theirs,
    stderr=theirs,
    start_new_session=True,
    preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # noqa: PLW1509 (one thread)
)
drawn = screens()
for line in sys.stdin:
    verb, _, rest = line.rstrip("\n").partition(" ")
    if verb == "see":
        print(json.dumps(next(rows for rows in drawn if rest in "".join(rows))), flush=True)
    elif verb == "type":
        os.write(ours, rest.encode())
    elif verb == "resize":
        resize(*map(int, rest.split()))
    elif verb == "signal":
        command.send_signal(signal.Signals["SIG" + rest])
    elif verb == "end":
        os.close(theirs)
        last = b""
        try:
            while part := os.read(ours, 1 << 16):
                last += part
        except OSError:
            pass  # Linux's way to say that the other end is closed.
        is_restored = termios.tcgetattr(ours) == settings
        ending = {"code": command.wait(), "is_restored": is_restored}
        print(json.dumps(ending | {"last": last.decode(errors="replace")}), flush=True)
