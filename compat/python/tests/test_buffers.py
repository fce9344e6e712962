"""Frames, trackers and other libraries' memory."""

import array
import ctypes
import gc
import mmap
import threading
import weakref

import numpy
import pytest
import zmq

SHARED_MEMORY = pytest.param("shm://*", marks=[pytest.mark.ours, pytest.mark.linux])
GRID = numpy.arange(120_000, dtype="f8").reshape(300, 400)
BUFFERS = {
    "bytearray": bytearray(b"abc"),
    "view": memoryview(b"abcdef")[2:],
    "array": array.array("i", range(50_000)),
    "ctypes": ctypes.c_double(1.5),
    "mmap": mmap.mmap(-1, 100_000),
    "grid": GRID,
    "empty": numpy.zeros((0, 3)),
    "scalar": numpy.float32(2),
}


@pytest.mark.parametrize("name", BUFFERS)
@pytest.mark.parametrize("copy", [True, False])
def test_any_contiguous_buffer_is_sent(context, link, name, copy):
    pull, push = link(context)
    push.send(BUFFERS[name], copy=copy)
    push.send_multipart([b"head", BUFFERS[name]], copy=copy)
    expected = memoryview(BUFFERS[name]).tobytes()
    assert (pull.recv(), pull.recv_multipart()) == (expected, [b"head", expected])


@pytest.mark.parametrize("part", ["text", 5, None])
def test_a_bad_part_sends_nothing(context, link, part):
    pull, push = link(context)
    with pytest.raises(TypeError):
        push.send_multipart([b"head", part])
    push.send_multipart([b"whole"])
    assert pull.recv_multipart() == [b"whole"]


def test_a_strided_array_is_refused(context, link):
    _, push = link(context)
    with pytest.raises((BufferError, ValueError)):
        push.send(GRID[::2, ::2])


@pytest.mark.parametrize(
    "endpoint",
    ["tcp://127.0.0.1:*", "inproc://a", SHARED_MEMORY],
)
def test_an_array_over_a_frame_outlives_its_socket(context, link, endpoint):
    pull, push = link(context, endpoint=endpoint)
    for _ in range(3):
        push.send(GRID, copy=False)
        received = numpy.frombuffer(pull.recv(copy=False)).reshape(GRID.shape)
    context.destroy()
    gc.collect()
    assert (received == GRID).all()


@pytest.mark.parametrize("endpoint", ["tcp://127.0.0.1:*", SHARED_MEMORY])
@pytest.mark.parametrize("size", [10, 100_000])
def test_a_received_frame_can_be_changed_and_sent_on(context, link, endpoint, size):
    a, b = link(context, zmq.PAIR, zmq.PAIR, endpoint)
    for n in range(3):
        a.send(bytes(size))
        frame = b.recv(copy=False)
        numpy.frombuffer(frame, "u1")[:] += n
        b.send(frame, copy=False)
        assert a.recv() == bytes([n]) * size


def test_a_tracker_finishes_when_the_memory_is_free(context, link):
    pull, push = link(context, endpoint="inproc://a")
    data = GRID.copy()
    is_freed = threading.Event()
    weakref.finalize(data, is_freed.set)
    tracker = push.send(data, copy=False, track=True)
    frame = pull.recv(copy=False)
    data[0, 0] = -1
    del data
    assert numpy.frombuffer(frame)[0] == -1, "inproc made a copy"
    with pytest.raises(zmq.NotDone):
        tracker.wait(0.01)
    assert not is_freed.is_set()
    del frame
    tracker.wait(30)
    assert is_freed.wait(30)


def test_a_tracker_finishes_when_its_message_is_dropped(context):
    push = context.socket(zmq.PUSH)
    push.connect("ipc://nobody")
    tracker = push.send(GRID, copy=False, track=True)
    assert not tracker.done
    push.close(linger=0)
    tracker.wait(30)


def test_settings_may_be_any_number(context, link):
    pull, push = link(context)
    push.copy_threshold = 1e6
    assert push.send(GRID, copy=False, track=True).done and pull.recv() == GRID.tobytes()
    push.close(linger=1e3)
    pull.close(linger=numpy.int64(0))
    assert push.closed and pull.closed


def test_recv_into_an_array(context, link):
    pull, push = link(context)
    push.send_multipart([GRID, b"abcdef"])
    grid, short = numpy.empty_like(GRID), bytearray(4)
    assert (pull.recv_into(grid), pull.recv_into(short)) == (GRID.nbytes, 6)
    assert (grid == GRID).all() and short == b"abcd"


# The wheel refuses to lend a buffer once its own exit handler has run.
@pytest.mark.ours
def test_a_tracker_wakes_in_an_exit_handler_that_runs_after_ours(programs):
    output = programs.run("""
        import atexit

        @atexit.register
        def last():
            tracker = push.send(bytes(1 << 20), copy=False, track=True)
            push.close(linger=50)
            tracker.wait(20)
            print("finished")

        import zmq
        push = zmq.Context().socket(zmq.PUSH)
        push.connect("ipc://nobody")
    """)
    assert output == "finished"


# Under eventlet the wheel hangs as soon as it lends a buffer.
@pytest.mark.ours
@pytest.mark.parametrize("first", ["", "import zmq"])
@pytest.mark.parametrize(
    "patch",
    [
        "import eventlet; eventlet.monkey_patch()",
        pytest.param("from gevent import monkey; monkey.patch_all()", marks=pytest.mark.gil),
    ],
)
@pytest.mark.unix
def test_a_tracker_wakes_greenlets_and_lets_others_run(programs, first, patch):
    output = programs.run(f"""
        import warnings
        warnings.simplefilter("ignore")
        {first}
        {patch}
        import threading, zmq
        push = zmq.Context().socket(zmq.PUSH)
        push.connect("ipc://nobody")
        tracker = push.send(bytes(1 << 20), copy=False, track=True)
        for timeout in 0, 0.01:
            try:
                tracker.wait(timeout)
            except zmq.NotDone:
                print("waiting")
        other = threading.Thread(target=tracker.wait)
        other.start()
        threading.Timer(0.01, push.close, [50]).start()
        tracker.wait(), other.join()
        print(tracker.done)
    """)
    assert output.split() == ["waiting", "waiting", "True"]
