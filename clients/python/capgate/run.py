"""A run, and its ops."""

import base64
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from signal import Signals
from typing import Any, Literal, overload
from weakref import WeakSet

from . import transfers
from .errors import RunError, checked
from .results import Artifact, Content, Execution, File, Network, Page, Process, Reply, Result
from .runner import Build, Command, Path, Runner, flags, present
from .sessions import BackgroundProcess, Session

INLINE_MAX = 1024 * 1024

StepAction = Literal["read", "write", "signal", "wait", "list", "close"]
Action = Literal[
    "navigate", "click", "type", "select", "press", "wait", "read", "screenshot", "submit", "close"
]


class Run:
    """One run. Leaving the `with` block finishes it, and leaving by an exception cancels it.

    The keywords are the flags of `capgate run`. Threads may share a Run; `parallel` says how many ops
    may be under way at once. With parse_float=decimal.Decimal, amounts in results keep their digits.
    """

    def __init__(
        self,
        runner: Command | Build = Command(),
        *,
        inputs: Sequence[Path] = (),
        sensitive_inputs: Sequence[Path] = (),
        out: Path | None = None,
        on_behalf_of: str | None = None,
        correlation_id: str | None = None,
        sandbox_mode: str | None = None,
        from_run: str | None = None,
        resume: str | None = None,
        detach: bool = False,
        continuous: bool = False,
        parallel: int = 1,
        patience_ms: int | None = None,
        parse_float: Callable[[str], Any] = float,
    ) -> None:
        if isinstance(inputs, str) or isinstance(sensitive_inputs, str):
            raise TypeError("inputs and sensitive_inputs are lists of paths")
        chosen = {
            "out": out,
            "on-behalf-of": on_behalf_of,
            "correlation-id": correlation_id,
            "sandbox-mode": sandbox_mode,
            "from-run": from_run,
            "resume": resume,
            "detach": "true" if detach else None,
            "continuous": "true" if continuous else None,
            "parallel": parallel,
            "patience": None if patience_ms is None else f"{patience_ms}ms",
        }
        argv = runner.argv() + flags(chosen)
        argv += [f"--in={os.fspath(path)}" for path in inputs]
        argv += [f"--in-sensitive={os.fspath(path)}" for path in sensitive_inputs]
        self._runner = Runner(argv, parse_float)
        self._closed = False
        self._streams: WeakSet[transfers.Download] = WeakSet()
        try:
            self.id: str = self.show()["id"]
        except BaseException:
            self.cancel()
            raise

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._end(cancel=kind is not None)

    def close(self) -> None:
        """Finishes the run, or with detach=True leaves it open. Raises RunError if it had ended otherwise."""
        self._end(cancel=False)

    def cancel(self) -> None:
        """Stops the run and its sandboxes. Another thread may call this while ops are under way."""
        self._end(cancel=True)

    def _end(self, cancel: bool) -> None:
        if not self._closed:
            self._closed = True
            # The runner would wait for ever for a stream that nobody reads on.
            for stream in list(self._streams):
                with suppress(ValueError):  # another thread is reading it
                    stream.close()
            self._runner.close(cancel)

    def _open(self) -> Runner:
        if self._closed:
            raise RunError("run_ended", "the run is closed")
        return self._runner

    @property
    def inherited(self) -> list[dict[str, Any]]:
        """Once a resumed run is closed: the result lines that its last holder never saw."""
        return self._runner.unasked

    def show(self) -> dict[str, Any]:
        """The run as the gateway describes it: its state, labels and workspace."""
        return transfers.show(self._open())

    def submit(self, op: Mapping[str, Any]) -> dict[str, Any]:
        """Sends an op as a model wrote it, and returns its result line whatever the status."""
        line = self._open().ask(op)
        self.id = line["runId"]
        return line

    def _op(self, name: str, id: str | None, /, **args: Any) -> dict[str, Any]:
        return checked(self.submit(present({"op": name, "id": id, "args": present(args)})))

    def artifact_read(
        self,
        path: str,
        *,
        offset: int | None = None,
        max_bytes: int | None = None,
        start_line: int | None = None,
        line_count: int | None = None,
        id: str | None = None,
    ) -> Content:
        """Reads at most the manifest's maxOutputBytes; see `truncated`. Lines are counted from 1."""
        lines = {"startLine": start_line, "lineCount": line_count}
        return Content(self._op("artifact_read", id, path=path, offset=offset, maxBytes=max_bytes, **lines))

    def artifact_write(
        self, path: str, content: str | bytes | Artifact, *, label: str | None = None, id: str | None = None
    ) -> File:
        """Writes a file of any size under output/ or logs/."""
        if not isinstance(content, Artifact) and len(content) > INLINE_MAX:
            content = self.upload(None, content.encode() if isinstance(content, str) else content)
        if isinstance(content, Artifact):
            given = {"contentRef": content.id}
        elif isinstance(content, str):
            given = {"content": content}
        else:
            given = {"contentBase64": base64.b64encode(content).decode()}
        return File.of(Result(self._op("artifact_write", id, path=path, label=label, **given)).result)

    def artifact_edit(
        self, path: str, edits: Sequence[tuple[str, str] | Mapping[str, Any]], *, id: str | None = None
    ) -> File:
        """Makes all the edits or none. Each is (old, new), where `old` must occur exactly once, or
        {"old": ..., "new": ..., "all": True}."""
        if any(isinstance(edit, str) for edit in edits):
            raise TypeError("edits is a list of (old, new) pairs")
        rows = [
            edit if isinstance(edit, Mapping) else dict(zip(("old", "new"), edit, strict=True))
            for edit in edits
        ]
        return File.of(self._op("artifact_edit", id, path=path, edits=rows)["result"])

    def artifact_list(self, path: str | None = None, *, depth: int | None = None) -> list[File]:
        """Every file beneath a folder, or in the whole workspace. With `depth`, only that many levels, and
        links and folders too."""
        files: list[File] = []
        cursor = None
        while True:
            page = self._op("artifact_list", None, path=path, depth=depth, cursor=cursor)["result"]
            files += map(File.of, page["entries"])
            if not (cursor := page.get("nextCursor")):
                return files

    @overload
    def exec_argv(
        self,
        argv: Sequence[str],
        *,
        background: Literal[False] = False,
        cwd: str | None = None,
        stdin: str | None = None,
        network: Network | None = None,
        timeout_ms: int | None = None,
        max_output_bytes: int | None = None,
        session_id: str | None = None,
        id: str | None = None,
    ) -> Process:
        ...

    @overload
    def exec_argv(
        self,
        argv: Sequence[str],
        *,
        background: Literal[True],
        cwd: str | None = None,
        stdin: str | None = None,
        network: Network | None = None,
        timeout_ms: int | None = None,
        max_output_bytes: int | None = None,
        session_id: str | None = None,
        id: str | None = None,
    ) -> BackgroundProcess:
        ...

    def exec_argv(
        self,
        argv: Sequence[str],
        *,
        background: bool = False,
        cwd: str | None = None,
        stdin: str | None = None,
        network: Network | None = None,
        timeout_ms: int | None = None,
        max_output_bytes: int | None = None,
        session_id: str | None = None,
        id: str | None = None,
    ) -> Process | BackgroundProcess:
        """Runs one program in a fresh sandbox, or in a session. A non-zero exit does not raise.

        With background=True it returns once the program has started, by default in the session "default".
        """
        limits = {"timeoutMs": timeout_ms, "maxOutputBytes": max_output_bytes}
        where = {"cwd": cwd, "network": network, "sessionId": session_id, "background": background or None}
        line = self._op("exec_argv", id, argv=argv, stdin=stdin, **where, **limits)
        if background:
            return BackgroundProcess(self, session_id, {**line["result"], "argv": list(argv)})
        return Process(line)

    def exec_code(
        self,
        code: str,
        *,
        language: Literal["python"] | None = None,
        session_id: str | None = None,
        interpreter: str | None = None,
        network: Network | None = None,
        timeout_ms: int | None = None,
        max_output_bytes: int | None = None,
        id: str | None = None,
    ) -> Execution:
        """Runs Python whose variables last from call to call. An exception in it is the result's `error`.

        A timeout raises Timeout, and keeps the variables if the code could be interrupted.
        """
        limits = {"timeoutMs": timeout_ms, "maxOutputBytes": max_output_bytes}
        where = {"sessionId": session_id, "interpreter": interpreter, "network": network}
        return Execution(self._op("exec_code", id, code=code, language=language, **where, **limits))

    def session(self, id: str | None = None, *, network: Network | None = None) -> Session:
        """A sandbox that lasts from op to op: a new one, or the run's session of that id."""
        return Session(self, f"session-{secrets.token_hex(6)}" if id is None else id, network)

    def session_step(
        self,
        action: StepAction,
        *,
        session_id: str | None = None,
        process_id: str | None = None,
        text: str | None = None,
        close_stdin: bool | None = None,
        signal: int | str | None = None,
        timeout_ms: int | None = None,
        max_output_bytes: int | None = None,
        id: str | None = None,
    ) -> Result:
        """The op beneath the methods of Session and BackgroundProcess."""
        name = Signals(signal).name if isinstance(signal, int) else signal
        step = {"processId": process_id, "text": text, "closeStdin": close_stdin, "signal": name}
        limits = {"timeoutMs": timeout_ms, "maxOutputBytes": max_output_bytes}
        return Result(self._op("session_step", id, action=action, sessionId=session_id, **step, **limits))

    def tool_call(self, tool: str, input: Mapping[str, Any] | None = None, *, id: str | None = None) -> Reply:
        """Calls a vendor. If a person must approve that, waits until they have decided."""
        return Reply(self._op("tool_call", id, tool=tool, input=input))

    def http_request(
        self,
        *,
        profile: str | None = None,
        path: str | None = None,
        url: str | None = None,
        method: str | None = None,
        headers: Mapping[str, str] | None = None,
        body: Any = None,
        body_file: str | Artifact | None = None,
        save_as: str | None = None,
        request_ref: Artifact | None = None,
        id: str | None = None,
    ) -> Reply:
        """Give `profile` and `path`, or `url`. A body of text or bytes goes as it is, any other as JSON."""
        sent = {"bodyBase64": base64.b64encode(body).decode()} if isinstance(body, bytes) else {"body": body}
        target = {"profile": profile, "path": path, "url": url, "requestRef": request_ref and request_ref.id}
        files = {
            "bodyFile": body_file.id if isinstance(body_file, Artifact) else body_file,
            "saveAs": save_as,
        }
        return Reply(self._op("http_request", id, method=method, headers=headers, **target, **sent, **files))

    def browser_step(
        self,
        action: Action,
        *,
        url: str | None = None,
        selector: str | None = None,
        text: str | None = None,
        accept_dialog: bool | None = None,
        session_id: str | None = None,
        requires_approval: bool | None = None,
        timeout_ms: int | None = None,
        id: str | None = None,
    ) -> Page:
        """One step in the run's browser."""
        step = {"url": url, "selector": selector, "text": text, "acceptDialog": accept_dialog}
        more = {"sessionId": session_id, "requiresApproval": requires_approval, "timeoutMs": timeout_ms}
        return Page(self._op("browser_step", id, action=action, **step, **more))

    def upload(
        self, path: str | None, source: transfers.Source, *, sensitive: bool = False, executable: bool = False
    ) -> Artifact:
        """Streams a local file, bytes, a binary file object or pieces of bytes to a path in the workspace.

        With no path it becomes an artifact for artifact_write(). If the source raises, nothing is kept.
        """
        request = {"path": path, "sensitive": sensitive, "executable": executable}
        return Artifact.of(transfers.upload(self._open(), request, source))

    def upload_folder(self, path: str, folder: Path, *, sensitive: bool = False) -> None:
        """Copies what a local folder holds to beneath `path`, as `inputs` would: secrets are left out."""
        transfers.move_folder(
            self._open(), {"action": "upload", "path": path, "sensitive": sensitive}, folder
        )

    def download_outputs(self, folder: Path) -> None:
        """Copies all of output/ into a local folder now, as `out` does at the end."""
        os.makedirs(folder, exist_ok=True)
        transfers.move_folder(self._open(), {"action": "download"}, folder)

    def stream(self, source: str | Artifact) -> Iterator[bytes]:
        """The pieces of a file under output/, or of an artifact. They are whole only if this ends quietly."""
        return self._stream(source, {})

    def _stream(self, source: str | Artifact, entry: dict[str, Any]) -> Iterator[bytes]:
        request = {"artifact": source.id} if isinstance(source, Artifact) else {"path": source}
        stream = transfers.download(self._open(), request, entry)
        self._streams.add(stream)
        return transfers.whole(stream)

    def download(self, source: str | Artifact, target: Path | transfers.Writable) -> None:
        """Streams one into a local file, which it replaces atomically, or into a binary file object."""
        entry: dict[str, Any] = {}
        transfers.save(self._stream(source, entry), target, entry)
