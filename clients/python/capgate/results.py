"""Typed views of result lines. Each keeps the whole line, for members that have no attribute here."""

import base64
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class File:
    path: str
    size: int
    content_hash: str | None  # None for a listed file whose permissions forbid reading it

    @staticmethod
    def of(row: dict[str, Any]) -> "File":
        return File(row["path"], row["size"], row.get("contentHash"))


@dataclass(frozen=True)
class Artifact:
    id: str
    kind: str
    path: str | None
    size: int
    content_hash: str

    @staticmethod
    def of(row: dict[str, Any]) -> "Artifact":
        return Artifact(row["id"], row["kind"], row.get("path"), row["size"], row["contentHash"])


class Result:
    """An op that was carried out."""

    def __init__(self, line: dict[str, Any]) -> None:
        self.line = line
        self.id: str = line["id"]
        self.result: dict[str, Any] = line.get("result", {})
        self.artifacts = [Artifact.of(row) for row in line["artifacts"]]
        self.evidence: dict[str, Any] | None = line.get("evidence")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r}, {self.result!r})"


class Content(Result):
    """Part or all of a file; `size` is that of the whole."""

    def __init__(self, line: dict[str, Any]) -> None:
        super().__init__(line)
        text = self.result.get("content")
        self.data: bytes = base64.b64decode(self.result["contentBase64"]) if text is None else text.encode()
        self.size: int = self.result["size"]
        self.content_hash: str = self.result["contentHash"]
        self.truncated: bool = self.result["truncated"]

    @property
    def text(self) -> str:
        return self.data.decode()


class Process(Result):
    """A program that ran to its end, whatever its exit code. That is 128 + `signal` if one killed it."""

    def __init__(self, line: dict[str, Any]) -> None:
        super().__init__(line)
        self.exit_code: int = self.result["exitCode"]
        self.signal: int | None = self.result.get("signal")
        self.stdout: str = self.result["stdout"]
        self.stderr: str = self.result["stderr"]
        self.stdout_truncated: bool = self.result.get("stdoutTruncated", False)
        self.stderr_truncated: bool = self.result.get("stderrTruncated", False)
        self.violations: list[dict[str, Any]] = self.result.get("violations", [])


class Reply(Result):
    """What a vendor answered."""

    def __init__(self, line: dict[str, Any]) -> None:
        super().__init__(line)
        self.status: int | None = self.result["status"]  # None for a repeat whose first reply was not kept
        self.headers: dict[str, str] = self.result.get("headers", {})
        self.body: Any = self.result.get("body")


class Page(Result):
    """The browser's page after a step. A screenshot is among `artifacts`."""

    def __init__(self, line: dict[str, Any]) -> None:
        super().__init__(line)
        self.url: str = self.result.get("url", "")
        self.title: str = self.result.get("title", "")
        self.text: str = self.result.get("text", "")
