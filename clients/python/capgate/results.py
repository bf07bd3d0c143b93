"""Typed views of result lines. Each keeps the whole line, for members that have no attribute here."""

import base64
import os
from dataclasses import dataclass, field
from typing import Any, Literal

Network = Literal["off", "proxy-only", "allowlist", "full"]


@dataclass(frozen=True)
class File:
    path: str
    size: int
    content_hash: str | None  # None for a listed file whose permissions forbid reading it
    # A listing with `depth` has these too.
    kind: Literal["file", "link", "folder"] = "file"
    modified_at: str | None = None  # RFC 3339
    target: str | None = None  # of a link

    @staticmethod
    def of(row: dict[str, Any]) -> "File":
        return File(
            row["path"],
            row.get("size", 0),
            row.get("contentHash"),
            row.get("kind", "file"),
            row.get("modifiedAt"),
            row.get("target"),
        )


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
        self.total_lines: int | None = self.result.get("totalLines")
        self.next_line: int | None = self.result.get("nextLine")  # where to go on, if more follows
        self.next_offset: int | None = self.result.get("nextOffset")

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


@dataclass(frozen=True)
class Output:
    """What a background process has printed since it was last asked, and whether it still runs."""

    stdout: str
    stderr: str
    running: bool
    exit_code: int | None  # 128 + `signal` if one killed it
    signal: int | None
    unread_bytes: int  # that did not fit, and come with the next read
    dropped_bytes: int  # that are lost, since too much was left unread
    violations: list[dict[str, Any]]

    @staticmethod
    def of(result: dict[str, Any]) -> "Output":
        return Output(
            result.get("stdout", ""),
            result.get("stderr", ""),
            result.get("running", False),
            result.get("exitCode"),
            result.get("signal"),
            result.get("stdoutUnreadBytes", 0) + result.get("stderrUnreadBytes", 0),
            result.get("stdoutDroppedBytes", 0) + result.get("stderrDroppedBytes", 0),
            result.get("violations", []),
        )


@dataclass(frozen=True)
class Image:
    mime_type: str
    data: bytes = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        with open(path, "wb") as file:
            file.write(self.data)


@dataclass(frozen=True)
class CodeError:
    """An exception that the code did not catch."""

    name: str
    message: str
    traceback: str


class Execution(Result):
    """Code that ran. `value` is the repr of its last expression, unless that is None."""

    def __init__(self, line: dict[str, Any]) -> None:
        super().__init__(line)
        error = self.result.get("error")
        self.stdout: str = self.result["stdout"]
        self.stderr: str = self.result["stderr"]
        self.stdout_truncated: bool = self.result.get("stdoutTruncated", False)
        self.stderr_truncated: bool = self.result.get("stderrTruncated", False)
        self.value: str | None = self.result.get("value")
        self.error = CodeError(error["name"], error["message"], error["traceback"]) if error else None
        self.images = [Image(row["mimeType"], base64.b64decode(row["data"])) for row in self.result["images"]]
        self.violations: list[dict[str, Any]] = self.result.get("violations", [])

    def __repr__(self) -> str:
        shown = {**self.result, "images": self.images}
        return f"Execution({self.id!r}, {shown!r})"


class Reply(Result):
    """What a vendor answered. An MCP tool has no `status` or `body`, and any other has no `content`."""

    def __init__(self, line: dict[str, Any]) -> None:
        super().__init__(line)
        self.status: int | None = self.result.get("status")  # None for a repeat whose reply was not kept
        self.headers: dict[str, str] = self.result.get("headers", {})
        self.body: Any = self.result.get("body")
        self.content: list[dict[str, Any]] = self.result.get("content", [])
        self.structured_content: Any = self.result.get("structuredContent")
        self.is_error: bool = self.result.get("isError", False)
        self.truncated: bool = self.result.get("bodyTruncated", False)
        self.file = next((each for each in self.artifacts if each.id == self.result.get("bodyRef")), None)
        self.path: str | None = self.result.get("path")  # None unless the file was saved

    def _blocks(self, kind: str, member: str) -> list[dict[str, Any]]:
        blocks = [block for block in self.content if isinstance(block, dict) and block.get("type") == kind]
        return [block for block in blocks if isinstance(block.get(member), str)]

    @property
    def text(self) -> str:
        """An MCP tool's blocks of text, one to a line."""
        return "\n".join(block["text"] for block in self._blocks("text", "text"))

    @property
    def images(self) -> list[Image]:
        blocks = self._blocks("image", "data")
        return [Image(block.get("mimeType", ""), base64.b64decode(block["data"])) for block in blocks]


class Page(Result):
    """The browser's page after a step. A screenshot is among `artifacts`."""

    def __init__(self, line: dict[str, Any]) -> None:
        super().__init__(line)
        self.url: str = self.result.get("url", "")
        self.title: str = self.result.get("title", "")
        self.text: str = self.result.get("text", "")
