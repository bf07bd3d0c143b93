"""A vendor whose replies are as large or as oddly written as the request asks.

/rows/SIZE   about SIZE bytes of ordinary JSON records
/tiny/SIZE   as many bytes of one-digit numbers, which gzip makes a thousand times smaller
/text/SIZE   exactly as many bytes of text
/hold/on     an empty object, once /hold/off has been asked for
/say/HEX     those bytes, with the query as headers
"""

import gzip
import json
import threading
from collections.abc import Iterator
from functools import cache

from mockserver import Reply, Request, serve

JSON = {"Content-Type": "application/json"}
RELEASED = threading.Event()


@cache
def rows(size: int) -> bytes:
    row = {
        "id": 1042,
        "name": "Ada Example",
        "email": "ada@example.com",
        "balance": 19.99,
        "tags": ["a", "b"],
    }
    text = json.dumps(row).encode()
    return b'{"rows": [' + b", ".join([text] * (size // (len(text) + 2))) + b"]}"


@cache
def tiny(size: int) -> bytes:
    return gzip.compress(b'{"email":"ada@example.com","rows":[' + b"0," * (size // 2) + b"0]}")


def text(size: int) -> Iterator[bytes]:
    for left in range(size, 0, -65536):
        yield (b"x " * 32768)[:left]


def answer(request: Request) -> Reply:
    _, kind, detail = request.path.split("/")
    if kind == "rows":
        return Reply(200, rows(int(detail)), JSON)
    if kind == "tiny":
        return Reply(200, tiny(int(detail)), {**JSON, "Content-Encoding": "gzip"})
    if kind == "text":
        return Reply(200, text(int(detail)))
    if kind == "hold":
        if detail == "off":
            RELEASED.set()
        RELEASED.wait(300)
        return Reply(200, b"{}", JSON)
    return Reply(200, bytes.fromhex(detail), request.query)


if __name__ == "__main__":
    serve(lambda secret: answer)
