"""pyzmq peers of `zestmq proxy queue`: `worker ENDPOINT`, or `client ENDPOINT JOB...`."""

import sys
import time

import zmq

role, endpoint, *jobs = sys.argv[1:]
context = zmq.Context()

if role == "worker":
    socket = context.socket(zmq.REP)
    socket.connect(endpoint)
    while True:
        job = socket.recv()
        if job == b"poison":
            sys.exit(1)
        time.sleep(0.01)
        socket.send(job)

# A client that repeats a call which is not answered, since the broker may have lost it.
socket = context.socket(zmq.REQ)
socket.req_relaxed = socket.req_correlate = True
socket.connect(endpoint)
for job in jobs:
    socket.send_string(job)
    while not socket.poll(500):
        socket.send_string(job)
    print(socket.recv_string(), flush=True)
