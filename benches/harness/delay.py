"""A TCP relay that delays what passes, as a long link does."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# What it holds in each direction, which is about Linux's largest window.
WINDOW = 4 << 20
PIECE = 256 << 10


async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, seconds: float) -> None:
    clock, room = asyncio.get_running_loop().time, asyncio.Condition()
    pieces: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
    held = 0

    async def read() -> None:
        nonlocal held
        with suppress(OSError):
            while piece := await reader.read(PIECE):
                pieces.put_nowait((clock() + seconds, piece))
                held += len(piece)
                async with room:
                    while held >= WINDOW:
                        await room.wait()
        pieces.put_nowait((clock() + seconds, b""))

    reading = asyncio.create_task(read())
    with suppress(OSError):
        while True:
            due, piece = await pieces.get()
            await asyncio.sleep(due - clock())
            if not piece:
                writer.write_eof()
                break
            writer.write(piece)
            await writer.drain()
            held -= len(piece)
            async with room:
                room.notify()
    reading.cancel()


@contextmanager
def delayed(address: str, seconds: float) -> Iterator[str]:
    """Yields an address that leads to a `tcp://` one, and delays each direction by `seconds`."""
    host, _, port = address.removeprefix("tcp://").rpartition(":")

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(host, port, limit=PIECE)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(
                pump(reader, far_writer, seconds), pump(far_reader, writer, seconds)
            )
        writer.close()
        far_writer.close()

    async def serve() -> None:
        server = await asyncio.start_server(relay, sock=listener, limit=PIECE)
        await asyncio.to_thread(is_over.wait)
        server.close()

    listener, is_over = socket.create_server((host, 0)), threading.Event()
    thread = threading.Thread(target=asyncio.run, args=(serve(),))
    thread.start()
    try:
        yield f"tcp://{host}:{listener.getsockname()[1]}"
    finally:
        is_over.set()
        thread.join()
