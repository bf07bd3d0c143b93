"""A vendor of large files, which holds none: GET /SIZE gives that much noise, and PUT says what it got."""

import hashlib
import json
import random
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PIECE = 1 << 20


class Depot(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def begin(self, size: int) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def do_GET(self) -> None:
        size = int(self.path[1:])
        self.begin(size)
        noise = random.Random(size)
        for at in range(0, size, PIECE):
            self.wfile.write(noise.randbytes(min(PIECE, size - at)))

    def do_PUT(self) -> None:
        size, digest = int(self.headers["Content-Length"]), hashlib.sha256()
        for at in range(0, size, PIECE):
            digest.update(self.rfile.read(min(PIECE, size - at)))
        body = json.dumps({"size": size, "hash": f"sha256:{digest.hexdigest()}"}).encode()
        self.begin(len(body))
        self.wfile.write(body)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Depot)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
