"""A small site for the browser's tests: a login, forms, dialogs, a slow page and ways off the list.

It serves three ports of 127.0.0.1, and prints them: the site, a second site, and one that is not allowed.
Each page passes on the `k` of its query, and GET /seen?k=KEY lists the requests that had that one.
"""

import html
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

PASSWORD = 'c0rrect &horse+"stäple'
seen: list[dict[str, str]] = []

PAGES = {
    "/": """<h1>The shop</h1><p>Fresh <b>every</b> day. <span hidden>Unseen.</span></p>
        <a id=order href="/order?k=KEY">Order</a> <a id=prices href=/prices.csv>Prices</a>
        <a id=away href="OTHER/away?k=KEY">Away</a> <a id=pop target=_blank href="/order?k=KEY">Popup</a>
        <a id=popaway target=_blank href="OTHER/pop?k=KEY">Popup away</a>
        <table><tr><th>Item<th>Price<tr><td>Tea<td>3.50</table>
        <button id=confirm onclick="said.innerText = confirm('Sure?') ? 'agreed' : 'declined'">Ask</button>
        <button id=prompt onclick="said.textContent = 'Hello ' + prompt('Name?')">Name</button>
        <button id=later onclick="setTimeout(() => said.textContent = 'arrived', 400)">Later</button>
        <button id=half onclick="said.textContent = 'half \\ud83d'">Half</button>
        <button id=off disabled>Off</button><p id=said></p>""",
    "/order": """<form method=post action="/ordered?k=KEY">
        <label>Name <input name=name value=old required></label>
        <select name=size><option value=s>Small<option value=l>Large</select>
        <label><input type=checkbox name=gift> Gift</label><button id=send>Send</button></form>
        <form id=search action=/found><input name=q><input type=hidden name=k value=KEY></form>
        <button id=script onclick="fetch('/api?k=KEY', {method: 'DELETE', body: 'all'})
            .then((reply) => said.textContent = 'deleted ' + reply.status)">Delete</button>
        <button id=worker onclick="new Worker('/worker.js?k=KEY')">Worker</button>
        <button id=quiet onclick="navigator.sendBeacon('/beacon?k=KEY', 'x');
            new WebSocket('ws://' + location.host + '/socket?k=KEY').onerror =
                () => said.textContent = 'no socket'"
            >Quiet</button><p id=said></p>""",
    "/login": """<form method=post action="/account?k=KEY">
        <input name=user><input name=password type=password>
        <button id=show type=button onclick="password.type = 'text'">Show</button>
        <button id=enter>Enter</button><button id=onward formaction="/onward?k=KEY">Onward</button>
        <button id=elsewhere formaction="SECOND/account?k=KEY">Elsewhere</button></form>""",
    "/frames": """<p style="height: 900px">Outside</p><iframe src="SECOND/inner"></iframe>
        <iframe src="OTHER/frame?k=KEY"></iframe>
        <img src="OTHER/image?k=KEY">""",
    "/tardy": """<form method=post action="/slow?s=600&k=KEY"><button id=send>Send</button></form>""",
    "/twice": """<script>for (const body of ['one', 'two']) {
        const request = new XMLHttpRequest(); request.open('POST', '/api?k=KEY', false); request.send(body);
        }</script>""",
    "/inner": """<button id=inside onclick="this.textContent = 'Pressed'">Inside</button>""",
    "/eager": """<script>fetch('/api?k=KEY', {method: 'POST', body: 'eager'})</script>Eager""",
    "/watched": """<button onclick="fetch('SECOND/stream')
        .then((reply) => (window.kept = reply, this.textContent = 'Streaming'))">Watch</button>""",
    "/stuck": """<button onclick="for (;;);">Spin</button>""",
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def reply(self, body: str, status: int = 200, kind: str = "text/html", **headers: str) -> None:
        data = body.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(data)))
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def page(self, title: str, body: str, **headers: str) -> None:
        self.reply(f"<!DOCTYPE html><title>{title}</title><link rel=icon href=data:,>{body}", 200, **headers)

    def respond(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        _, _, path, query, _ = urlsplit(self.path)
        key = parse_qs(query).get("k", ["none"])[0]
        if path == "/seen":
            return self.reply(json.dumps([one for one in seen if one["key"] == key]), kind="application/json")
        seen.append(
            {"key": key, "method": self.command, "host": self.headers["Host"], "path": path, "body": body}
        )
        if path in PAGES:
            text = PAGES[path].replace("KEY", key)
            text = text.replace("SECOND", f"http://127.0.0.1:{ports[1]}").replace(
                "OTHER", f"http://localhost:{ports[2]}"
            )
            self.page(path[1:].title() or "Shop", text)
        elif path == "/account" and self.command == "POST":
            given = parse_qs(body)["password"][0]
            if given != PASSWORD:
                return self.page("Refused", "Wrong password")
            self.page("Account", f"Welcome. Yours is {html.escape(given)}", Set_Cookie="user=ana")
        elif path == "/masked":
            self.page("Account", "Welcome. Yours is [redacted:secret]")
        elif path == "/absent":
            self.reply("There is no such page.", 404)
        elif path == "/whoami":
            self.page("Who", self.headers.get("Cookie", "nobody"))
        elif path == "/slow":
            time.sleep(float(parse_qs(query)["s"][0]))
            self.page("Slow", "At last")
        elif path == "/stream":
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Access-Control-Allow-Origin", "*")
            self.end_headers()
            self.wfile.write(b"data: open\n\n")
            self.rfile.read()
        elif path == "/leave":
            self.reply("", 302, Location=f"http://localhost:{ports[2]}/left?k={key}")
        elif path == "/onward":
            self.reply("", 307, Location=f"http://127.0.0.1:{ports[1]}/account?k={key}")
        elif path == "/prices.csv":
            self.reply("tea,3.50\n", kind="text/csv", Content_Disposition='attachment; filename="prices.csv"')
        elif path == "/worker.js":
            self.reply(f"fetch('/api?k={key}', {{method: 'PUT', body: 'worker'}})", kind="text/javascript")
        else:
            self.page("Thanks", f"Got {html.escape(body or query)}")

    do_GET = do_POST = do_PUT = do_DELETE = respond


class Server(ThreadingHTTPServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        """Browsers hang up."""


servers = [Server(("127.0.0.1", 0), Handler) for _ in range(3)]
ports = [server.server_address[1] for server in servers]
for other in servers[1:]:
    threading.Thread(target=other.serve_forever, daemon=True).start()
print(json.dumps(ports), flush=True)
servers[0].serve_forever()
