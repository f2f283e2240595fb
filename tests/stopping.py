"""Stops a process at a chosen point: just before it writes a given file, or renames one into its place.

    python stopping.py SIGKILL s1/landcover.tif run config.yaml

runs rsseg's command line until then. Patterns match the end of a path, as in `Path.match`. The `die_` functions do the
like for a Dask worker, through `Client.run`.
"""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path


def before_writing(pattern, action):
    """Call `action` whenever Python is about to write a file that matches. What GDAL writes itself is not seen."""

    def hook(event, arguments):
        if event == "os.rename":
            path = arguments[1]
        elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            path = arguments[0]
        else:
            return
        if not isinstance(path, int) and Path(os.fsdecode(path)).match(pattern):
            action()

    sys.addaudithook(hook)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_once(marker):
    """Of all the processes that share `marker`, only the first to come here dies. It leaves that folder as proof."""
    with suppress(FileExistsError):
        marker.mkdir()
        die()


def die_before_writing(pattern, marker):
    before_writing(pattern, lambda: die_once(marker))


def die_while_writing_polygons(marker):
    """Die with features in the file and the task unfinished. GDAL writes it, so the audit hook would not do."""
    from pyogrio import raw

    write = raw.write

    def write_and_die(*arguments, **options):
        write(*arguments, **options)
        die_once(marker)

    raw.write = write_and_die


def interrupt_before_writing(pattern):
    """Press Ctrl-C once, and hold the writer until the main thread has felt it."""
    is_felt = threading.Event()
    first = threading.Lock()

    def on_interrupt(number, frame):
        is_felt.set()
        raise KeyboardInterrupt

    def interrupt():
        if first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        is_felt.wait()

    signal.signal(signal.SIGINT, on_interrupt)  # a shell's background job starts with the signal ignored
    before_writing(pattern, interrupt)


if __name__ == "__main__":
    from rsseg.cli import main

    signal_name = sys.argv.pop(1)
    pattern = sys.argv.pop(1)
    if signal_name == "SIGINT":
        interrupt_before_writing(pattern)
    else:
        before_writing(pattern, die)
    main()
