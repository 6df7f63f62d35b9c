"""What a sweep's worker does around its job. It loads no NumPy before it has its cores."""

import faulthandler
import itertools
import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from repro._core import cores
from repro.errors import ReproError

Seat = tuple[list[int], dict[str, str]]  # cores, and the variables that choose a device


def _end_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.status() != psutil.STATUS_ZOMBIE and os.getppid() == parent:
            threading.Event().wait(0.2)
    os._exit(1)


def begin(parent: int) -> None:
    """A parent that is killed can tell nobody, so each worker watches it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _cause(error: BaseException) -> str:
    """The error, with the last line outside the installed libraries that it passed."""
    said = f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if "site-packages" not in frame.filename]
    if isinstance(error, ReproError | OSError) or not own:
        return said
    return f"{said} ({own[-1].filename}, line {own[-1].lineno})"


def work(job: bytes, seats: list[Seat], locks: Path, log: Path) -> str:
    """Run the pickled job on a free seat, with its output in `log`. Returns its error, or ""."""
    for index in itertools.cycle(range(len(seats))):
        with suppress(Timeout):
            held = FileLock(locks / str(index), timeout=0.05).acquire()
            break
    with held:
        cores.keep_to(seats[index][0])
        os.environ.update(seats[index][1])
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_bytes(b"")
        # New streams, since those of a Windows console fail once a file has their descriptors.
        sys.stdout = sys.stderr = log.open("a", 1, "utf-8", "backslashreplace")
        for descriptor in 1, 2:  # for what libraries write in C
            os.dup2(sys.stderr.fileno(), descriptor)
        faulthandler.enable()
        try:
            pickle.loads(job)()
        except (Exception, SystemExit) as error:
            with suppress(OSError):  # the disk may be full
                traceback.print_exc()
            return _cause(error)
    return ""
