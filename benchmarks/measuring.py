"""Wall time and peak memory of whole processes, wall time of calls, and the Markdown tables that show them."""

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import NamedTuple

RSSEG = [sys.executable, "-m", "rsseg"]
# A child's peak memory starts from its parent's, so a small process in between does the measuring.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    """Of one process. The least of several is the quickest."""

    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def process(*command, **environment):
    """The cost of a command, with some variables added to its environment. A failure ends the benchmark."""
    done = subprocess.run(
        [sys.executable, "-c", _STOPWATCH, *map(str, command)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(*map(float, done.stdout.split()))


def config(inputs, output, classes=6, **settings):
    """A config that writes no products unless `settings` name some."""
    clustering = {"classes": classes, **settings.pop("clustering", {})}
    return {"inputs": inputs, "output": output, "clustering": clustering, "products": [], **settings}


def command_line(inputs, runs=1, environment=None, **settings):
    """The cost of `rsseg run`: the quickest of `runs`, each with an empty cache."""
    costs = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "run.yaml").write_text(json.dumps(config(inputs, "out", **settings), default=str))
            costs.append(process(*RSSEG, "run", Path(folder, "run.yaml"), **environment or {}))
    return min(costs)


def peer(name, scene):
    """The cost of one of the programs in peers.py."""
    with tempfile.TemporaryDirectory() as folder:
        return process(sys.executable, Path(__file__).with_name("peers.py"), name, scene, Path(folder, "map.tif"))


def call(function, runs=3):
    """Seconds for the quickest of `runs`."""
    return min(timeit.repeat(function, number=1, repeat=runs, timer=time.perf_counter))


def row(*cells):
    """Print a row of the current table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*headings):
    """Begin a table."""
    print()
    row(*headings)
    row(*["---"] * len(headings))
