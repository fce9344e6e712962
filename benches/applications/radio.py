"""One GNU Radio process streams samples to another, which filters them.

The first argument is the number of samples. A second is the rate of a source that keeps time.
"""

import multiprocessing
import sys
from multiprocessing.synchronize import Barrier

from gnuradio import analog, blocks, filter, gr, zeromq  # type: ignore[import-not-found]

from .meter import measured

ENDPOINT = "tcp://127.0.0.1:5555"
SAMPLE = gr.sizeof_gr_complex
DECIMATION = 4


def transmit(start: Barrier, rate: float | None = None) -> None:
    graph = gr.top_block()
    tone = analog.sig_source_c(1e6, analog.GR_COS_WAVE, 1e3, 1)
    pace = [blocks.throttle(SAMPLE, rate)] if rate else []
    graph.connect(tone, *pace, zeromq.push_sink(SAMPLE, 1, ENDPOINT))
    start.wait()
    graph.run()


def main() -> None:
    samples, *rate = map(int, sys.argv[1:])
    start = multiprocessing.Barrier(2)
    multiprocessing.Process(target=transmit, args=(start, *rate), daemon=True).start()
    graph = gr.top_block()
    low_pass = filter.fir_filter_ccf(DECIMATION, filter.firdes.low_pass(1, 1e6, 1e5, 2e4))
    head = blocks.head(SAMPLE, samples // DECIMATION)
    graph.connect(zeromq.pull_source(SAMPLE, 1, ENDPOINT), low_pass, head, blocks.null_sink(SAMPLE))
    start.wait()
    with measured():
        graph.run()


if __name__ == "__main__":
    main()
