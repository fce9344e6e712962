"""The benchmark harness behind `benches/run`."""


class Failed(Exception):
    """A build, a run or a results file went wrong; the text says how."""
