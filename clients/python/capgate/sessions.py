"""A sandbox that lasts from op to op, and the processes that go on in it between ops."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .errors import Error
from .results import Execution, Network, Output, Process

if TYPE_CHECKING:
    from .run import Run

# A session serves one step at a time, so a long wait is made of several, and lets other threads' steps in.
WAIT_STEP_MS = 10_000
SHOWN_MAX = 500  # of each stream, in an exception


def slices(timeout_ms: int | None) -> Iterator[int]:
    """At least one."""
    end = time.monotonic() + (float("inf") if timeout_ms is None else timeout_ms / 1000)
    while True:
        yield max(1, int(min(WAIT_STEP_MS, (end - time.monotonic()) * 1000)))
        if time.monotonic() >= end:
            return


def is_gone(error: Error) -> bool:
    return error.reason in ("session_closed", "run_ended")


class BackgroundProcess:
    """A program that goes on in a session. Leaving its `with` block stops it.

    Each method returns what it has printed since the last. `stdout` and `stderr` have all of that so far, and
    `running` and `exit_code` are as of the last step.
    """

    def __init__(self, run: "Run", session_id: str | None, state: dict[str, Any]) -> None:
        self._run = run
        self._last = Output.of(state)
        self._pieces: list[Output] = []
        self._unmatched: dict[str, list[str]] = {"stdout": [], "stderr": []}  # for wait_for()
        self.session_id = session_id
        self.id: str = state["processId"]
        self.argv: list[str] = state["argv"]

    def __repr__(self) -> str:
        return f"BackgroundProcess({self.id!r}, {self.argv!r}, running={self.running})"

    def __enter__(self) -> "BackgroundProcess":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with suppress(*([Error] if kind else [])):  # the block's own exception matters more
            self.close()

    def __iter__(self) -> Iterator[Output]:
        """Its output as it comes, until it has ended."""
        while True:
            output = self.read(timeout_ms=WAIT_STEP_MS)
            if output.stdout or output.stderr:
                yield output
            if not output.running and not output.unread_bytes:
                return

    @property
    def running(self) -> bool:
        return self._last.running

    @property
    def exit_code(self) -> int | None:
        return self._last.exit_code

    @property
    def stdout(self) -> str:
        return self._since(0).stdout

    @property
    def stderr(self) -> str:
        return self._since(0).stderr

    def _step(self, action: Any, **more: Any) -> Output:
        step = self._run.session_step(action, session_id=self.session_id, process_id=self.id, **more)
        self._last = Output.of(step.result)
        self._pieces.append(self._last)
        for stream, pieces in self._unmatched.items():
            pieces.append(getattr(self._last, stream))
        return self._last

    def _since(self, first: int) -> Output:
        pieces = self._pieces[first:]
        return replace(
            self._last,
            stdout="".join(piece.stdout for piece in pieces),
            stderr="".join(piece.stderr for piece in pieces),
            dropped_bytes=sum(piece.dropped_bytes for piece in pieces),
            violations=[each for piece in pieces for each in piece.violations],
        )

    def read(self, *, timeout_ms: int | None = None) -> Output:
        """Returns at once, or with a timeout as soon as there is output or the process has ended."""
        return self._step("read", timeout_ms=timeout_ms)

    def write(self, text: str, *, close_stdin: bool = False, timeout_ms: int | None = None) -> Output:
        """Sends text to its stdin. With a timeout, waits for output as read() does."""
        return self._step("write", text=text, close_stdin=close_stdin or None, timeout_ms=timeout_ms)

    def signal(self, which: int | str = "SIGTERM") -> Output:
        """Sends a signal, by its name or number, to it and its children."""
        return self._step("signal", signal=which)

    def kill(self) -> Output:
        return self.signal("SIGKILL")

    def wait(self, *, timeout_ms: int | None = None) -> Output:
        """Until it has ended and all its output is read. If the time runs out first, `running` is true."""
        first = len(self._pieces)
        for step_ms in slices(timeout_ms):
            if not self._step("wait", timeout_ms=step_ms).running:
                break
        while not self.running and self._last.unread_bytes:
            self.read()
        return self._since(first)

    def wait_for(self, text: str, *, timeout_ms: int | None = 30_000) -> Output:
        """Until either stream has this text, such as a server's first line, after its last match.

        Raises TimeoutError if the time runs out, and EOFError if the process ends first.
        """
        first, steps = len(self._pieces), slices(timeout_ms)
        seen = {stream: "".join(pieces) for stream, pieces in self._unmatched.items()}
        while True:
            for stream, printed in seen.items():
                if (at := printed.find(text)) >= 0:
                    self._unmatched[stream] = [printed[at + len(text) :]]
                    return self._since(first)
            seen = {stream: printed[-len(text) - SHOWN_MAX :] for stream, printed in seen.items()}
            tail = f"before it printed {text!r}; its last output: {''.join(seen.values())!r}"
            if len(self._pieces) > first and not self.running and not self._last.unread_bytes:
                raise EOFError(f"{self.argv[0]} exited with {self.exit_code} {tail}")
            if (step_ms := next(steps, None)) is None:
                raise TimeoutError(f"{self.argv[0]} ran for {timeout_ms} ms {tail}")
            output = self.read(timeout_ms=step_ms)
            seen = {stream: printed + getattr(output, stream) for stream, printed in seen.items()}

    def close(self, *, grace_ms: int = 5000) -> None:
        """Stops it if it still runs: with SIGTERM, and after the grace with SIGKILL."""
        try:
            if self.running and self.signal().running and self.wait(timeout_ms=grace_ms).running:
                self.kill()
                self.wait()
        except Error as error:
            if not is_gone(error):
                raise
            self._last = Output.of({})


class Session:
    """One sandbox for many ops. It opens with its first step, and leaving its `with` block closes it.

    If it has closed by itself, the next step raises with the reason `session_closed`, and the one after that
    opens a new one.
    """

    def __init__(self, run: "Run", id: str, network: Network | None) -> None:
        self._run = run
        self._network = network
        self.id = id

    def __repr__(self) -> str:
        return f"Session({self.id!r})"

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with suppress(*([Error] if kind else [])):
            self.close()

    def exec_argv(
        self,
        argv: Sequence[str],
        *,
        cwd: str | None = None,
        stdin: str | None = None,
        timeout_ms: int | None = None,
        max_output_bytes: int | None = None,
        id: str | None = None,
    ) -> Process:
        """Runs a program to its end. It reaches the session's other processes on 127.0.0.1."""
        return self._run.exec_argv(
            argv,
            cwd=cwd,
            stdin=stdin,
            network=self._network,
            timeout_ms=timeout_ms,
            max_output_bytes=max_output_bytes,
            session_id=self.id,
            id=id,
        )

    def start(
        self, argv: Sequence[str], *, cwd: str | None = None, id: str | None = None
    ) -> BackgroundProcess:
        """Starts a program in the background."""
        return self._run.exec_argv(
            argv, cwd=cwd, network=self._network, session_id=self.id, background=True, id=id
        )

    def exec_code(
        self,
        code: str,
        *,
        interpreter: str | None = None,
        timeout_ms: int | None = None,
        max_output_bytes: int | None = None,
        id: str | None = None,
    ) -> Execution:
        """Run.exec_code() in this session's own interpreter."""
        return self._run.exec_code(
            code,
            session_id=self.id,
            interpreter=interpreter,
            network=self._network,
            timeout_ms=timeout_ms,
            max_output_bytes=max_output_bytes,
            id=id,
        )

    def processes(self) -> list[BackgroundProcess]:
        """Its background processes, those that have ended too."""
        listed = self._run.session_step("list", session_id=self.id).result["processes"]
        return [BackgroundProcess(self._run, self.id, state) for state in listed]

    def close(self) -> None:
        """Ends its processes, and keeps what they wrote. It is no fault if the session is not open."""
        try:
            self._run.session_step("close", session_id=self.id)
        except Error as error:
            if not is_gone(error):
                raise
