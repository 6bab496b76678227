"""Setting up the run's processes, and making sure that none outlives it."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time

_PR_SET_PDEATHSIG = 1


def collect_seldom() -> None:
    """Programs are many small objects without cycles, which the collector would walk in vain."""
    gc.set_threshold(100_000)


def guard(group: int) -> "subprocess.Popen[bytes] | None":
    """A shell that kills a process group, children and all, once this process has gone."""
    if sys.platform == "win32":
        return None
    command = ["/bin/sh", "-c", f"read _; kill -KILL -{group}"]
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def die_with_parent(parent: int) -> None:
    """Ends this process when its parent goes, even if the parent is killed outright."""
    if sys.platform == "linux":
        import ctypes

        # The kernel does it, so it works while native code hangs, and needs no thread.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    elif sys.platform != "win32":
        threading.Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: int) -> None:
    while True:
        try:
            os.kill(parent, 0)
        except ProcessLookupError:
            os._exit(1)
        time.sleep(0.5)
