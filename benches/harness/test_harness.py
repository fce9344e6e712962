"""Run from the repository's root: python3 -m unittest discover -s benches -t benches"""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from . import Failed, charts, results, table, wording
from .against import Checkout, comparison
from .cell import RATE
from .cells import CELLS
from .drivers import DRIVERS, ROOT, Driver, check_engine
from .process import busy
from .results import Entry, Measured, Origin
from .traffic import Traffic, counted_cpu, figures
from .verdicts import judge


def entries(key, **medians):
    return {name: Entry("", [{key: median}]) for name, median in medians.items()}


def verdicts(cell, measured):
    return [judge(CELLS[cell], measured, "zestmq", target) for target in CELLS[cell].targets]


class Verdicts(unittest.TestCase):
    def test_throughput_must_be_higher(self):
        measured = entries("rate", zestmq=60, libzmq=10, omq=20.1)
        self.assertEqual(verdicts("push:tcp:64", measured), ["met", "missed", "not measured"])

    def test_latency_must_be_lower_and_each_percentile_is_judged_alone(self):
        laps = {"zestmq": (23.1, 50), "libzmq": (60, 99), "bare": (20, 30)}
        measured = {k: Entry("", [{"p50_us": a, "p99_us": b}]) for k, (a, b) in laps.items()}
        self.assertEqual(verdicts("req:tcp:64", measured), ["met", "missed", "missed"])

    def test_the_best_is_the_best_library_at_any_setting(self):
        measured = entries("rate", zestmq=15, libzmq=3, omq=10, zeromq=1, rzmq=1, bare=99)
        self.assertEqual(verdicts("push:tcp:1024", measured), ["met", "not measured"])
        measured |= entries("rate", monocoque=9)
        self.assertEqual(verdicts("push:tcp:1024", measured), ["met", "met"])
        measured["omq:mt"] = Entry("mt", [{"rate": 11}])
        self.assertEqual(verdicts("push:tcp:1024", measured), ["met", "missed"])

    def test_limits(self):
        self.assertEqual(verdicts("idle:memory", entries("connection_kib", zestmq=4)), ["met"])
        self.assertEqual(verdicts("idle:cpu", entries("idle_cpu_us", zestmq=0.5)), ["missed"])

    def test_a_failed_run_of_ours_misses_every_target(self):
        measured = entries("rate", zestmq=99, libzmq=1, omq=1)
        measured["zestmq"].failures.append("pull exited with 1")
        self.assertEqual(verdicts("fan-in", measured), ["missed", "missed"])

    def test_the_spread_of_a_ratio_compares_runs_that_took_turns(self):
        ours = Entry("", [{"rate": rate} for rate in (10, 40, 30, 80, 500)])
        peer = Entry("", [{"rate": rate} for rate in (10, 20, 10, 20, 10)])
        self.assertEqual(table.ratio_text(ours, peer, RATE), "4.0× (2.0–4.0)")

    def test_a_near_miss_is_not_rounded_up_to_the_target(self):
        self.assertEqual(
            [wording.ratio(r) for r in (5.99, 1.199, 1.15)], ["5.9×", "1.19×", "1.15×"]
        )
        self.assertEqual(wording.figure(999_900, RATE), "1.00 M/s")


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))


class Files(InFolder):
    def saved(self, name, cells):
        origin = Origin(f"benches/run {name}", "today", "a <b> | c", {})
        results.save({k: Measured(origin, v) for k, v in cells.items()}, self.folder / name)
        return self.folder / name

    def test_merging_replaces_whole_cells_and_renders_them(self):
        old = entries("rate", zestmq=1e6, libzmq=1e6, omq=1e6)
        new = entries("rate", zestmq=7e6, libzmq=1e6)
        files = [
            self.saved("old", {"push:tcp:64": old, "fan-in": old}),
            self.saved("new", {"push:tcp:64": new}),
        ]
        run = [ROOT / "benches/run", "--no-run", "--out", self.folder, "--merge", *files]
        subprocess.run(run, check=True)
        merged = results.load(self.folder / "results.json")
        self.assertEqual([cell.entries for cell in merged.values()], [new, old])
        table = (self.folder / "results.md").read_text()
        self.assertIn("6× libzmq: met<br>3× omq: not measured", table)
        self.assertIn("4× libzmq: **missed**", table)
        self.assertIn("a &lt;b&gt; &#124; c", table)
        for theme in ("light", "dark"):
            chart = ElementTree.parse(self.folder / f"headline-{theme}.svg").getroot()
            self.assertLessEqual({"7.00 M/s", "7.0× libzmq", "a <b> | c"}, set(chart.itertext()))

    def test_the_published_results_load(self):
        self.assertIn("day:64", results.load(ROOT / "docs/performance/results.json"))

    def test_the_latency_chart_names_each_front_end_once_beside_three_figures(self):
        laps = {"zestmq-app": 2, "zestmq-main": 4, "zestmq-c": 3, "libzmq": 60}
        cell = {
            name: Entry("", [{"p50_us": lap, "p99_us": lap + 10, "cpu_ns": 10_000 / lap}])
            for name, lap in laps.items()
        }
        charts.write(results.load(self.saved("laps", {"host:req:ipc": cell})), self.folder)
        texts = list(ElementTree.parse(self.folder / "latency-dark.svg").getroot().itertext())
        for text in (
            "zestmq, one thread",
            "zestmq in tokio::main",
            "2.00 µs",
            "12.0 µs",
            "5.00 µs",
        ):
            self.assertEqual(texts.count(text), 1, text)
        self.assertIn("15.0× to 30.0× lower than libzmq", texts)
        self.assertIn("15.0× to 30.0× higher than libzmq", texts)

    def test_a_wrong_file_is_refused_by_name(self):
        for text in ("", "[]", '{"cells": {"fan-in": {}}}', '{"cells": {"none": {}}}'):
            (self.folder / "wrong").write_text(text)
            with self.assertRaisesRegex(Failed, "wrong"):
                results.load(self.folder / "wrong")


class Against(InFolder):
    def test_only_the_cells_that_both_have_get_the_other_entry(self):
        run = self.folder / "benches/run"
        run.parent.mkdir()
        run.write_text("#!/bin/sh\nprintf 'usage\\ncells:\\n  dealer A title\\n\\ndrivers:\\n  x'")
        run.chmod(0o755)
        planned = {"dealer": {"zestmq": "spin", "libzmq": ""}, "burst:c": {"zestmq-c": ""}}
        Checkout(self.folder).extend(planned)
        self.assertEqual(
            planned["dealer"], {"zestmq": "spin", "libzmq": "", "other-zestmq": "spin"}
        )
        self.assertEqual(planned["burst:c"], {"zestmq-c": ""})
        with self.assertRaisesRegex(Failed, "none of the selected"):
            Checkout(self.folder).extend({"burst:c": {"zestmq-c": ""}})
        self.assertEqual(Checkout(ROOT).cells(), set(CELLS))

    def test_the_other_driver_loads_the_other_library_and_builds_nothing(self):
        driver = Checkout(self.folder).driver(DRIVERS["zestmq-c"])
        self.assertEqual(
            (driver.program, driver.builds), (self.folder / "target/benches/libzmq", ())
        )
        library = self.folder / "target/benches/prefix/lib"
        self.assertEqual(driver.environment, {"LD_LIBRARY_PATH": str(library)})

    def test_above_one_is_better_whichever_way_the_metric_points(self):
        def cell(key, ours, theirs):
            return Measured(None, entries(key, **{"zestmq": ours, "other-zestmq": theirs}))

        measured = {
            "dealer": cell("rate", 8, 1),
            "req:tcp:64": cell("p50_us", 20, 10),
            "work:loss": cell("lost", 0, 0),
        }
        rate, latency, loss, mean, worst = (" ".join(it.split()) for it in comparison(measured))
        self.assertEqual((rate, latency), ("dealer zestmq 8.000×", "req:tcp:64 zestmq 0.500×"))
        self.assertIn("no ratio", loss)
        self.assertEqual(mean, "geometric mean of 2 2.000×")
        self.assertEqual(worst, "worst 0.500× req:tcp:64 zestmq")


class Cpu(unittest.TestCase):
    def test_what_is_not_the_librarys_is_left_out(self):
        age, relay = CELLS["host:age:1000"], CELLS["host:py:relay"]
        self.assertEqual(counted_cpu(age, {"push": 9, "pull": 2}, {"push": b"8.5\n"}), 2.5)
        self.assertEqual(counted_cpu(relay, {"push": 9, "proxy": 3}, {"proxy": b"1\n"}), 2)
        self.assertIsNone(counted_cpu(CELLS["burst:c"], {"push": 9, "pull": 2}, {}))
        with self.assertRaisesRegex(Failed, "push printed b''"):
            counted_cpu(age, {"push": 9, "pull": 2}, {"push": b""})

    def test_busy_processes_last_as_long_as_the_block(self):
        with busy(2) as processes:
            self.assertEqual([it.poll() for it in processes], [None, None])
        self.assertEqual([it.returncode for it in processes], [-9, -9])


class Runs(InFolder):
    """A shell script stands in for a driver; it "binds" by making the socket's file."""

    def driver(self, pull, push="cat"):
        script = self.folder / "driver"
        script.write_text(
            f'#!/bin/sh\nif [ $1 = push ]; then {push}; else : >"${{2#ipc://}}"; {pull}; fi\n'
        )
        script.chmod(0o755)
        return Driver("stand-in", script, ())

    def run_with(self, driver, timeout=60):
        return Traffic(CELLS["push:ipc:64"], driver, "", timeout).run(100)

    def test_peak_memory_is_the_drivers_own(self):
        ballast = os.urandom(64 << 20)
        sample = self.run_with(self.driver("echo 5000 100"))
        self.assertEqual(sample["rate"], 5000)
        self.assertLess(sample["peak_mib"], len(ballast) >> 21)

    def test_loss_a_crash_and_a_hang_each_fail_the_run(self):
        with self.assertRaisesRegex(Failed, "delivered 99 of 100"):
            self.run_with(self.driver("echo 5000 99"))
        with self.assertRaisesRegex(Failed, "push exited with 3"):
            self.run_with(self.driver("cat", push="exit 3"))
        with self.assertRaisesRegex(Failed, "not finished|never bound"):
            self.run_with(self.driver("cat"), timeout=0.2)

    def test_a_tickers_percentile_is_not_read_as_a_count(self):
        sample = figures(CELLS["work:tick-recv:10"], b"400 900", 100)
        self.assertEqual(sample["p99_us"], 900)

    def test_a_short_burst_does_not_count(self):
        driver = self.driver("echo $(($4 <= 20000 ? 90000000 : 1000000)) $4")
        sample = next(Traffic(CELLS["push:ipc:64"], driver, "", 60).samples(1))
        self.assertEqual((sample["rate"], sample["messages"]), (1e6, 1e6))

    def test_a_drop_in_that_did_not_take_effect_is_refused(self):
        with self.assertRaisesRegex(Failed, "not zestmq"):
            check_engine("zestmq-shim", self.driver("cat"))
