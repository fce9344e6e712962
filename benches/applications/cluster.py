"""An ipyparallel cluster with two engines runs short tasks, and then passes arrays to and fro."""

import logging

import ipyparallel  # type: ignore[import-not-found]
import numpy  # type: ignore[import-not-found]

from .meter import measured


def main() -> None:
    array = numpy.arange(1 << 20, dtype=float)
    with ipyparallel.Cluster(n=2, log_level=logging.ERROR) as client:
        balanced, engines = client.load_balanced_view(), client[:]
        engines.execute("import numpy", block=True)
        with measured():
            assert balanced.map_sync(abs, range(0, -500, -1)) == list(range(500))
            for _ in range(20):
                engines.scatter("part", array, block=True)
                assert numpy.array_equal(engines.gather("part", block=True), array)


if __name__ == "__main__":
    main()
