"""Tuning that suits a process of our own, and that the library must not impose on its callers."""

import atexit
import ctypes
import gc
import io
import os
import platform
import sys
from threading import Thread
from typing import NoReturn

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # from malloc.h
_LARGEST_KEPT = 2**25  # bytes; keeping larger blocks too would leave gaps that add a third to the peak
_READY_BLOCKS = 18  # less than the embedded models need


def tune_process() -> None:
    # With huge pages for its tensors, torch spends far less time on page faults. It reads this once.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # glibc would hand each freed tensor back to the system, which must then clear the pages of the next one.
    if _has_glibc():
        for option, value in ((_M_MMAP_THRESHOLD, _LARGEST_KEPT), (_M_TRIM_THRESHOLD, 2**30), (_M_TOP_PAD, 2**26)):
            ctypes.CDLL(None).mallopt(option, value)
    # Importing torch makes very many lasting objects. Searching them for cycles again and again is slow.
    gc.set_threshold(100_000)
    # A file's name must not end a run because the console's encoding lacks one of its letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # nibabel imports pydicom wherever it can, for a header extension that we never read. That doubles its start-up.
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            import nibabel  # noqa: F401
        finally:
            del sys.modules["pydicom"]


def ready_memory() -> None:
    """Importing torch keeps one core busy for a second. Let another have a network's first pages cleared meanwhile."""
    if _has_glibc() and "torch" not in sys.modules:
        import numpy as np

        blocks = [np.empty(_LARGEST_KEPT - 2**20, np.uint8) for _ in range(_READY_BLOCKS)]
        Thread(target=lambda arrays: [array.fill(0) for array in arrays], args=(blocks,), daemon=True).start()


def leave(status: int) -> NoReturn:
    """End the process without taking torch's modules apart object by object, which takes a third of a second."""
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os._exit(status)


def _has_glibc() -> bool:
    return sys.platform == "linux" and platform.libc_ver()[0] == "glibc"
