"""The hosts beyond a sandbox's link, inside a network namespace that the test made.

hosts.py PEM serves HTTP on port 80, TLS on 443, and a name server that only listens, on every address there.
GET /seen lists what has reached it: each request with the address it came to, and each datagram.
"""

import hashlib
import io
import json
import socket
import ssl
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

seen: list[dict[str, str]] = []
gates: dict[str, threading.Event] = {}
MEBIBYTE = bytes(range(256)) * 4096
WHEEL = "greeting-1.0-py3-none-any.whl"


def wheel() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("greeting.py", "TEXT = 'hello from the index'\n")
        archive.writestr(
            "greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n"
        )
        archive.writestr(
            "greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr("greeting-1.0.dist-info/RECORD", "")
    return packed.getvalue()


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Connections that are cut are part of the tests."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def body(self) -> bytes:
        if not self.headers.get("Transfer-Encoding"):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        whole = b""
        while size := int(self.rfile.readline(), 16):
            whole += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return whole

    def reply(self, body: bytes, kind: str = "application/json", status: int = 200, times: int = 1) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body) * times))
        self.end_headers()
        for _ in range(times):
            self.wfile.write(body)

    def events(self, gate: str) -> None:
        """The second event waits for GET /open/GATE, so a reply that is held back never ends."""
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"d\r\ndata: first\n\n\r\n")
        if gates.setdefault(gate, threading.Event()).wait(120):
            self.wfile.write(b"e\r\ndata: second\n\n\r\n0\r\n\r\n")

    def respond(self) -> None:
        body = self.body()
        name, _, rest = self.path.partition("?")[0][1:].partition("/")
        if name == "seen":
            return self.reply(json.dumps(seen).encode())
        seen.append({"at": self.connection.getsockname()[0], "target": self.path})
        if name == "events":
            self.events(rest)
        elif name == "open":
            gates.setdefault(rest, threading.Event()).set()
            self.reply(b"{}")
        elif name == "await":
            self.reply(json.dumps(gates.setdefault(rest, threading.Event()).wait(120)).encode())
        elif name == "mebibytes":
            self.close_connection = True
            self.reply(MEBIBYTE, "application/octet-stream", times=int(rest))
        elif name == "customers":
            self.reply(b'{"name":"Ana Lima","balance":10.10}')
        elif name == "moved":
            self.send_response(302)
            self.send_header("Location", "/landed" if rest else f"http://{self.headers['Host']}/landed")
            self.send_header("Link", f'<http://{self.headers["Host"]}/landed?page=2>; rel="next"')
            self.send_header("Content-Length", "0")
            self.end_headers()
        elif name == "teapot":
            self.reply(b'{"error":"short and stout"}', status=418)
        elif name == "simple":
            self.reply(f'<!DOCTYPE html><a href="/files/{WHEEL}">{WHEEL}</a>'.encode(), "text/html")
        elif name == "files":
            self.reply(wheel(), "application/octet-stream")
        else:
            headers = {key.lower(): value for key, value in self.headers.items()}
            key = hashlib.sha256(headers.pop("authorization", "").encode()).hexdigest()
            self.reply(
                json.dumps(
                    {
                        "method": self.command,
                        "target": self.path,
                        "headers": headers,
                        "credential": key,
                        "body": hashlib.sha256(body).hexdigest(),
                    }
                ).encode()
            )

    do_GET = do_POST = do_PUT = respond


def main() -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[1])
    plain, secure = Server(("", 80), Handler), Server(("", 443), Handler)
    secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    names = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    names.bind(("", 53))
    for server in (plain, secure):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    while True:
        query, sender = names.recvfrom(512)
        seen.append({"datagram": query.decode("latin-1")})
        names.sendto(query[:2] + b"\x81\x83" + query[4:], sender)  # no such name


if __name__ == "__main__":
    main()
