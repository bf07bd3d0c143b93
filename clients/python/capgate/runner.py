"""The runner as a child process: op lines go to its stdin, and their results come back in order."""

import json
import logging
import os
import signal
import socket
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from decimal import Decimal
from typing import IO, Any

from .errors import RunError, RunnerLost

Path = str | os.PathLike[str]
Line = dict[str, Any]
log = logging.getLogger("capgate")


def present(members: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


def flags(values: Mapping[str, Any]) -> list[str]:
    return [f"--{name}={value}" for name, value in present(values).items()]


@dataclass(frozen=True)
class Command:
    """The `capgate` command, which uses a person's token to start a runner on their deployment."""

    directory: Path | None = None
    org: str | None = None
    specialist: str | None = None
    program: Path = "capgate"

    def argv(self) -> list[str]:
        chosen = {"dir": self.directory, "org": self.org, "specialist": self.specialist}
        return [os.fspath(self.program), "run", *flags(chosen)]


@dataclass(frozen=True)
class Build:
    """A runner build alone. What is left out here, it takes from its CAPGATE_* variables."""

    program: Path
    gateway_url: str | None = None
    bootstrap_token_file: Path | None = None
    ca_file: Path | None = None

    def argv(self) -> list[str]:
        chosen = {
            "gateway-url": self.gateway_url,
            "bootstrap-token-file": self.bootstrap_token_file,
            "ca-file": self.ca_file,
        }
        return [os.path.abspath(self.program), "run", *flags(chosen)]


def encode(value: Any) -> str:
    """JSON in which a Decimal is a number with exactly its digits."""
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{json.dumps(str(key))}:{encode(each)}" for key, each in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(encode, value)) + "]"
    return json.dumps(value, allow_nan=False, ensure_ascii=False)


def integer(digits: str) -> int | Decimal:
    """int() refuses thousands of digits, and a vendor may send them."""
    try:
        return int(digits)
    except ValueError:
        return Decimal(digits)


class Runner:
    def __init__(self, argv: Sequence[str], parse_float: Callable[[str], Any]) -> None:
        self.transfers, theirs = socket.socketpair()
        with theirs:
            try:
                # In a session of its own, Ctrl-C reaches it once, through close().
                self._process = subprocess.Popen(
                    [*argv, "--json", f"--transfer-fd={theirs.fileno()}"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            except OSError as error:
                self.transfers.close()
                raise RunError("not_found", f"cannot start {argv[0]}: {error.strerror}") from error
        assert self._process.stdin
        self._stdin = self._process.stdin
        self._parse_float = parse_float
        self._sending = threading.Lock()
        self._waiting: deque[Future[Line | None]] = deque()
        self._silent = False
        self._failure: RunError | None = None
        self._last_notice = ""
        self.unasked: list[Line] = []
        self._readers = [
            threading.Thread(target=self._read_results, args=[self._process.stdout], daemon=True),
            threading.Thread(target=self._read_notices, args=[self._process.stderr], daemon=True),
        ]
        for reader in self._readers:
            reader.start()

    def _read_results(self, stream: IO[bytes]) -> None:
        try:
            with stream:
                for text in stream:
                    line = json.loads(text, parse_float=self._parse_float, parse_int=integer)
                    if self._waiting and not line.get("inherited"):
                        self._waiting.popleft().set_result(line)
                    else:
                        self.unasked.append(line)
        finally:
            self._silent = True
            with self._sending:
                while self._waiting:
                    self._waiting.popleft().set_result(None)

    def _read_notices(self, stream: IO[bytes]) -> None:
        with stream:
            for raw in stream:
                text = raw.decode(errors="replace").strip()
                if text.startswith('{"reason"'):
                    problem = json.loads(text)
                    self._failure = RunError(problem["reason"], problem["message"])
                else:
                    self._last_notice = text
                    log.warning("%s", text)

    def ask(self, op: Mapping[str, Any]) -> Line:
        text = encode(op).encode() + b"\n"
        answer: Future[Line | None] = Future()
        with self._sending:
            if self._stdin.closed:
                raise RunError("run_ended", "the run is closed")
            sent = not self._silent
            if sent:
                self._waiting.append(answer)
                try:
                    self._stdin.write(text)
                    self._stdin.flush()
                except BrokenPipeError:
                    sent = False  # its results end too, which answers everyone who waits
            else:
                answer.set_result(None)
        if (line := answer.result()) is not None:
            return line
        gone = self.why_gone()
        if not sent:
            raise gone
        message = f"The op may have happened, or may still: {gone.message}"
        raise RunnerLost({"id": op.get("id"), "status": "pending", "reason": gone.reason, "message": message})

    def why_gone(self) -> RunError:
        code = self._process.wait()
        self._readers[1].join()
        return self._failure or RunError(
            "run_ended", f"the runner exited with {code}. {self._last_notice}".strip()
        )

    def close(self, cancel: bool) -> None:
        """Ends the run. Unless it is to be cancelled, raises if the run did not end as asked."""
        if cancel:
            self._process.send_signal(signal.SIGINT)
            self._process.wait()
        try:
            with self._sending:
                try:
                    self._stdin.close()
                except BrokenPipeError:
                    pass  # the exit code says why
            code = self._process.wait()
        except KeyboardInterrupt:
            self._process.send_signal(signal.SIGINT)
            raise
        finally:
            self.transfers.close()
        for reader in self._readers:
            reader.join()
        if code != 0 and not cancel:
            raise self.why_gone()
