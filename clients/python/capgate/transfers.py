"""Files in and out of a run. This process opens them, and the runner gets only descriptors."""

import json
import os
import secrets
import shutil
import socket
import stat
import struct
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol, runtime_checkable

from .errors import Failed, RunError, checked
from .runner import Path, Runner, present

ASK, FILE, WHOLE = 1, 2, 3
HEADER = struct.Struct("=4I")
PIECE_SIZE = 256 * 1024
REQUEST_MAX = 16 * 1024  # so that one write carries it, whichever threads share the socket


@runtime_checkable
class Readable(Protocol):
    def read(self, size: int, /) -> bytes:
        """Empty at the end."""


class Writable(Protocol):
    def write(self, data: bytes, /) -> object:
        """Takes all of the data."""


Source = Path | bytes | Readable | Iterable[bytes]
Download = Generator[bytes, None, bool]


def send(to: socket.socket, kind: int, body: bytes = b"", *fds: int) -> None:
    """A runner that no longer listens says why in its reply, or by leaving."""
    with suppress(OSError):
        socket.send_fds(to, [HEADER.pack(kind, len(body), 0, 0) + body], fds)


@contextmanager
def asking(runner: Runner, request: dict[str, Any]) -> Iterator[socket.socket]:
    body = json.dumps(present(request)).encode()
    if len(body) > REQUEST_MAX:
        raise Failed({"status": "failed", "reason": "too_large", "message": "the path is too long"})
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            send(runner.transfers, ASK, body, theirs.fileno())
        yield ours


def reply(runner: Runner, talk: socket.socket) -> dict[str, Any]:
    with talk.makefile("rb") as stream:
        try:
            header = stream.read(HEADER.size)
        except ConnectionResetError:
            header = b""
        if len(header) < HEADER.size:
            raise runner.why_gone()
        result: dict[str, Any] = checked(json.loads(stream.read(HEADER.unpack(header)[1])))["result"]
    return result


def show(runner: Runner) -> dict[str, Any]:
    with asking(runner, {"action": "show"}) as talk:
        return reply(runner, talk)


def pieces_of(source: bytes | Readable | Iterable[bytes]) -> Iterable[bytes]:
    if isinstance(source, (bytes, bytearray, memoryview)):
        return [source]
    if isinstance(source, Readable):
        read = source.read
        return iter(lambda: read(PIECE_SIZE), b"")
    return source


def pour(pieces: Iterable[bytes], fd: int) -> None:
    for piece in pieces:
        rest = memoryview(piece)
        while rest:
            try:
                rest = rest[os.write(fd, rest) :]
            except BrokenPipeError:
                return  # it was refused, and the reply says why


def upload(runner: Runner, request: dict[str, Any], source: Source) -> dict[str, Any]:
    if isinstance(source, (str, os.PathLike)):
        with open(source, "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return upload(runner, request, file)
            with asking(runner, {"action": "upload", **request}) as talk:
                send(talk, FILE, b"", file.fileno())
                return reply(runner, talk)
    with asking(runner, {"action": "upload", **request}) as talk:
        reading, writing = os.pipe()
        try:
            send(talk, FILE, b"", reading)
            os.close(reading)
            pour(pieces_of(source), writing)
        finally:
            os.close(writing)
        send(talk, WHOLE)
        return reply(runner, talk)


def move_folder(runner: Runner, request: dict[str, Any], folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with asking(runner, request) as talk:
            send(talk, FILE, b"", fd)
            reply(runner, talk)
    finally:
        os.close(fd)


def download(runner: Runner, request: dict[str, Any], entry: dict[str, Any]) -> Download:
    """At the end, `entry` describes what was downloaded."""
    with asking(runner, {"action": "download", **request}) as talk:
        reading, writing = os.pipe()
        with open(reading, "rb", buffering=0) as pipe:
            send(talk, FILE, b"", writing)
            os.close(writing)
            while piece := pipe.read(PIECE_SIZE):
                yield piece
        entry.update(reply(runner, talk))
    return True


def whole(pieces: Download) -> Iterator[bytes]:
    """A generator that was closed ends as quietly as one that finished, but returns nothing."""
    if not (yield from pieces):
        raise RunError("run_ended", "the run was closed before the stream had been read")


def restore_attributes(fd: int, entry: dict[str, Any]) -> None:
    """Nobody may read or write the file who could not before, or whom the umask keeps out."""
    if "mode" in entry:
        ceiling = os.fstat(fd).st_mode & 0o777
        os.fchmod(fd, entry["mode"] & (ceiling | (ceiling & 0o444) >> 2))
        os.utime(fd, ns=(os.fstat(fd).st_atime_ns, entry["modifiedNs"]))


def save(pieces: Iterable[bytes], target: Path | Writable, entry: dict[str, Any]) -> None:
    """A named file appears whole or not at all."""
    if not isinstance(target, (str, os.PathLike)):
        for piece in pieces:
            target.write(piece)
    elif os.path.exists(target) and not os.path.isfile(target):
        with open(target, "wb") as device:
            save(pieces, device, entry)
    else:
        place = os.path.realpath(target)
        draft = os.path.join(os.path.dirname(place), f".capgate-draft-{secrets.token_hex(8)}")
        try:
            # The file's own mode is known only at its end, so until then nobody else can open it.
            os.mkdir(draft, 0o700)
            with open(os.path.join(draft, "file"), "xb") as file:
                with suppress(FileNotFoundError):
                    os.fchmod(file.fileno(), os.stat(place).st_mode & 0o777)
                save(pieces, file, entry)
                file.flush()
                restore_attributes(file.fileno(), entry)
            os.replace(file.name, place)
        finally:
            with suppress(FileNotFoundError):
                shutil.rmtree(draft)
