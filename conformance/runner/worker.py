"""The parent's side of a worker: a crash or a hang costs one case, and a new worker goes on."""

import contextlib
import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import conformance.adapters
from conformance.dtypes import Array
from conformance.errors import BadInput
from conformance.program import Program
from conformance.runner import wire
from conformance.runner.lifetime import guard
from conformance.runner.serve import Failure, Greeting, Outcome
from conformance.runner.targets import Target

Task = tuple[Program, Mapping[str, Array]]

START_SECONDS = 300
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class _Process:
    """One life of a worker. Threads drain its pipes, so that it can never block on them."""

    def __init__(self, target: Target) -> None:
        try:
            self._child = subprocess.Popen(
                [target.python or sys.executable, str(Path(__file__).with_name("boot.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**dict.fromkeys(_ONE_THREAD, "1"), **os.environ},
                start_new_session=True,
            )
        except OSError as error:
            raise BadInput(
                f"target {target.name} cannot start: {target.python}: {error.strerror}"
            ) from None
        self._guard = guard(self._child.pid)
        self._replies: queue.SimpleQueue[tuple[bytes | None, float]] = queue.SimpleQueue()
        self._printed: deque[bytes] = deque(maxlen=2)
        self._since = time.monotonic()
        self._logger = threading.Thread(target=self._log, args=(self._child.stderr,), daemon=True)
        self._logger.start()
        threading.Thread(target=self._listen, args=(self._child.stdout,), daemon=True).start()
        packages = {
            module.__name__: module.__path__[0] for module in (conformance, conformance.adapters)
        }
        setup = {
            "packages": packages,
            "path": None if target.python else sys.path,
        }
        assert self._child.stdin
        self._requests = self._child.stdin
        self._requests.write(json.dumps(setup).encode() + b"\n")
        self.send((target.location, target.options))

    def _listen(self, stream: IO[bytes]) -> None:
        with stream:
            while (message := wire.receive(stream)) is not None:
                self._replies.put((message, time.monotonic()))
        self._replies.put((None, time.monotonic()))

    def _log(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := os.read(stream.fileno(), 4096):
                self._printed.append(chunk)

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # it has died, which the next reply will say
            wire.send(self._requests, message)
        self._since = time.monotonic()

    def reply(self, seconds: float) -> Any:
        """The next message, or a Failure once the process is dead."""
        while True:
            left = self._since + seconds - time.monotonic()
            try:
                message, arrived = self._replies.get(timeout=min(max(left, 0.001), 0.5))
            except queue.Empty:
                # A child of the worker can hold its pipe open after it has died.
                if self._child.poll() is not None and self._replies.empty():
                    return self._death()
                if left <= 0:
                    self.kill()
                    return Failure("timeout", f"No result within {seconds:g} s.")
                continue
            self._since = max(self._since, arrived)
            return self._death() if message is None else pickle.loads(message)

    def _death(self) -> Failure:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(2)
        self.kill()
        self._logger.join(1)
        status = self._child.returncode
        name = (
            signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
        )
        how = f"exited with status {status}" if status >= 0 else f"was killed by {name}"
        words = " ".join(b"".join(self._printed).decode(errors="replace").split())[-300:]
        return Failure(
            "crash", f"The process {how}." + (f" It last printed: {words}" if words else "")
        )

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self._child.kill()
            else:
                os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        if self._guard:
            self._guard.kill()
            self._guard.communicate()
            self._guard = None
        with contextlib.suppress(OSError):
            self._requests.close()


class Worker:
    """Runs batches of tasks for one target. It starts loading its framework when it is made."""

    def __init__(self, target: Target, timeout: float) -> None:
        self._target, self._timeout = target, timeout
        self._process: _Process | None = _Process(target)
        self._ready = False
        self._served = 0
        self._waiting: deque[Task] = deque()
        self._greeting: Greeting | None = None

    def greeting(self) -> Greeting:
        if self._greeting is None:
            failure = self._start()
            if failure:
                name = self._target.name or ":".join(self._target.location or ())
                raise BadInput(f"target {name} cannot start: {failure.detail}")
        assert self._greeting
        return self._greeting

    def _start(self) -> Failure | None:
        self._process = self._process or _Process(self._target)
        if not self._ready:
            reply = self._process.reply(max(START_SECONDS, self._timeout))
            if isinstance(reply, Failure):
                self.close()
                return reply
            self._greeting, self._ready = reply, True
        return None

    def submit(self, tasks: Sequence[Task]) -> None:
        """Queues tasks, whose outcomes must all be taken before the next batch."""
        most = self._greeting and self._greeting.cases_per_process
        if most and self._served >= most:
            self.close()
        self._waiting = deque(tasks)
        if self._process and self._ready and tasks:
            self._process.send(list(tasks))

    def take(self) -> Outcome:
        """The outcome of the next task."""
        if not self._ready:
            failure = self._start()
            if failure:
                detail = f"The worker did not start again: {failure.detail}"
                return dict.fromkeys(self._waiting.popleft()[0].outputs, Failure("crash", detail))
            self.submit(self._waiting)
        assert self._process
        program, _ = self._waiting.popleft()
        self._served += 1
        reply = self._process.reply(self._timeout)
        if isinstance(reply, Failure):
            self.close()
            return dict.fromkeys(program.outputs, reply)
        outcome: Outcome = reply
        return outcome

    def alone(self, task: Task) -> Outcome:
        """After a crash, runs one task ahead of those that are waiting."""
        waiting = self._waiting
        self.submit([task])
        outcome = self.take()
        self._waiting = waiting
        return outcome

    def close(self) -> None:
        if self._process:
            self._process.kill()
        self._process, self._ready, self._served = None, False, 0
