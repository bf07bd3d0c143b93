"""A vendor of no particular brand: it checks each kind of credential, echoes them, and fails in every way."""

import base64
import email.message
import email.policy
import gzip
import hashlib
import hmac
import json
import threading
import time
from collections.abc import Iterator
from urllib.parse import parse_qsl, quote, unquote

from mockserver import HangUp, Reply, Request, json_reply, serve

PERSON = (
    '{"id": "42", "name": "Ada Example", "email": "ada@example.com", "balance": 19.99, "fee": 10.10, '
    '"ledgerId": 12345678901234567890123, "note": "Card 4111 1111 1111 1111, SSN 078-05-1120."}'
)


def disguises(secret: str) -> list[str]:
    raw = secret.encode()
    forms = [
        secret,
        secret.upper(),
        quote(secret, safe=""),
        quote(quote(secret, safe=""), safe=""),
        raw.hex(),
        "".join(f"%{byte:02x}" for byte in raw),
        "".join(f"&#{byte};" for byte in raw),
        "".join(f"\\u{byte:04x}" for byte in raw),
        secret.replace("/", "\\/"),
    ]
    for lead in (b"", b"k", b"k="):
        forms += [
            base64.b64encode(lead + raw + b"&more").decode(),
            base64.urlsafe_b64encode(lead + raw).decode(),
        ]
    return forms


def dripping(body: bytes) -> Iterator[bytes]:
    for at in range(0, len(body), 7):
        yield body[at : at + 7]
        time.sleep(0.001)


def sign_v4(request: Request, key: str) -> str:
    """The Authorization header that AWS would expect, from the scope and header names that came."""
    given = dict(
        part.strip().split("=", 1) for part in request.headers["Authorization"].split(" ", 1)[1].split(",")
    )
    scope = given["Credential"].split("/")[1:]
    body_hash = hashlib.sha256(request.body).hexdigest()
    if scope[2] == "vpc-lattice-svcs":
        body_hash = "UNSIGNED-PAYLOAD"
    if scope[2] != "sqs" and request.headers["X-Amz-Content-Sha256"] != body_hash:
        return ""
    pairs = [pair.partition("=") for pair in request.target.partition("?")[2].split("&") if pair]
    query = sorted(
        (quote(unquote(name), safe=""), quote(unquote(value), safe="")) for name, _, value in pairs
    )
    canonical = "\n".join(
        [
            request.method,
            request.path if scope[2].startswith("s3") else quote(request.path),
            "&".join(f"{name}={value}" for name, value in query),
            "".join(f"{name}:{request.headers[name]}\n" for name in given["SignedHeaders"].split(";")),
            given["SignedHeaders"],
            body_hash,
        ]
    )
    derived = f"AWS4{key}".encode()
    for step in scope:
        derived = hmac.digest(derived, step.encode(), "sha256")
    text = "\n".join(
        [
            "AWS4-HMAC-SHA256",
            request.headers["X-Amz-Date"],
            "/".join(scope),
            hashlib.sha256(canonical.encode()).hexdigest(),
        ]
    )
    return (
        f"AWS4-HMAC-SHA256 Credential={given['Credential']}, SignedHeaders={given['SignedHeaders']}, "
        f"Signature={hmac.digest(derived, text.encode(), 'sha256').hex()}"
    )


def described(content: bytes) -> dict[str, object]:
    return {"size": len(content), "hash": f"sha256:{hashlib.sha256(content).hexdigest()}"}


def form_parts(request: Request) -> list[dict[str, object]]:
    """As Python's own MIME parser reads them."""
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    form = email.message_from_bytes(head + request.body, policy=email.policy.HTTP)
    assert isinstance(form, email.message.EmailMessage)
    assert form.get_content_type() == "multipart/form-data" and not form.defects
    parts = []
    for part in form.iter_parts():
        content = part.get_payload(decode=True)
        assert isinstance(content, bytes)
        parts.append(
            {
                "name": part.get_param("name", header="Content-Disposition"),
                "filename": part.get_filename(),
                "type": part["Content-Type"],
                "headers": len(part),
                "text": content[:100].decode(errors="replace"),
                **described(content),
            }
        )
    return parts


class Anyone:
    def __init__(self, secret: str) -> None:
        self.secret = secret
        self.tokens = 0
        self.revoked = 0
        self.released = threading.Event()

    def access_token(self) -> str:
        return f"access-{hashlib.sha256(str(self.tokens).encode()).hexdigest()}"

    def token(self, request: Request) -> Reply:
        """Refresh tokens rotate: each is good once."""
        form = dict(parse_qsl(request.body.decode()))
        basic = base64.b64decode(request.headers.get("Authorization", "Basic ")[6:]).decode()
        if self.secret not in (unquote(basic.partition(":")[2]), form.get("client_secret")):
            return json_reply(401, {"error": "invalid_client", "error_description": f"{basic} {form}"})
        if (
            form["grant_type"] == "refresh_token"
            and form["refresh_token"] != f"refresh-token-number-{self.tokens}"
        ):
            return json_reply(400, {"error": "invalid_grant"})
        if request.path == "/token/auth0" and form.get("audience") != "https://api.example/":
            return json_reply(403, {"error": "access_denied"})
        if request.path == "/token/zoom" and form["grant_type"] != "account_credentials":
            return json_reply(400, {"error": "unsupported_grant_type"})
        self.tokens += 1
        time.sleep(0.2)
        if request.quirk == "slow-token":
            self.released.wait(120)
        return json_reply(
            200,
            {
                "access_token": self.access_token(),
                "token_type": "Bearer",
                "expires_in": 3600,
                "refresh_token": f"refresh-token-number-{self.tokens}",
            },
        )

    def authentic(self, kind: str, request: Request) -> bool:
        given = request.headers.get("Authorization", "")
        if kind == "hmac":
            stamp = request.headers["X-Timestamp"]
            message = f"{stamp}.{request.method}.{request.target}.".encode() + request.body
            wanted = base64.b64encode(hmac.digest(self.secret.encode(), message, "sha512")).decode()
            return abs(int(stamp) - time.time()) < 300 and request.headers["X-Signature"] == f"v1={wanted}"
        if kind == "digest":
            message = hashlib.sha256(request.body).hexdigest().encode()
            wanted = hmac.digest(self.secret.encode(), message, "sha256").hex()
            return bool(request.headers["X-Signature"] == wanted)
        if kind == "aws":
            return bool(given == sign_v4(request, self.secret))
        checks: dict[str, bool] = {
            "bearer": given == f"Bearer {self.secret}",
            "header": request.headers["X-Api-Key"] == f"Key {self.secret}",
            "basic": given == "Basic " + base64.b64encode(f"ada:{self.secret}".encode()).decode(),
            "query": request.query.get("key") == self.secret,
            "oauth": self.tokens > self.revoked and given == f"Bearer {self.access_token()}",
        }
        return checks[kind]

    def leak(self, where: str, request: Request) -> Reply | HangUp:
        forms = disguises(self.secret)
        echoed = {
            "forms": forms,
            "request": [request.target, dict(request.headers)],
            self.secret: "as a name",
        }
        text = " ".join(forms).encode() + b" " + base64.encodebytes(b"x" * 50 + self.secret.encode())
        location = quote(self.secret, safe="")
        replies: dict[str, Reply | HangUp] = {
            "json": json_reply(200, echoed),
            "error": json_reply(400, {"error": {"code": self.secret, "message": " ".join(forms)}}),
            "xml": Reply(400, f"<r><error><message>{forms[6]}</message></error></r>".encode()),
            "text": Reply(200, text),
            "binary": Reply(200, b"\xff\xfe" + self.secret.encode("utf-16-le") + text),
            "chunks": Reply(200, dripping(text)),
            "gzip": Reply(200, gzip.compress(text), {"Content-Encoding": "gzip"}),
            "large": Reply(200, b"." * 2_000_000 + text),
            "headers": Reply(
                200,
                b"",
                {
                    "Set-Cookie": "session=cookie-value",
                    f"X-{forms[4]}": "as a name",
                    **{f"X-Form-{number}": form for number, form in enumerate(forms)},
                },
            ),
            "redirect": Reply(302, text, {"Location": f"http://127.0.0.1:1/?key={location}"}),
            "broken": Reply(200, b'{"a": ' + text, {"Content-Type": "application/json"}),
            "garbage": HangUp(text + b"\r\n\r\n"),
        }
        return replies[where]

    def files(self, what: str, request: Request) -> Reply:
        """The file of each size is noise, and the same each time."""
        content = hashlib.shake_128().digest(int(request.query.get("size", 0)))
        if what == "upload":
            return json_reply(200, described(request.body))
        if what == "form":
            return json_reply(200, form_parts(request))
        if what == "about":
            return json_reply(200, described(content))
        if what == "echo":
            return Reply(200, request.body, {"Content-Type": request.headers["Content-Type"]})
        if what == "gzip":
            return Reply(200, gzip.compress(content), {"Content-Encoding": "gzip"})
        if what == "chunks":
            return Reply(200, (content[at : at + 50_000] for at in range(0, len(content), 50_000)))
        if what == "fault":
            return json_reply(200, {"error": {"message": "No such export."}})
        if what == "missing":
            return Reply(404, b"." * len(content))
        return Reply(200, content, {"Content-Type": "application/pdf"})

    def events(self) -> Iterator[bytes]:
        half = len(self.secret) // 2
        yield f"data: first\n\ndata: {self.secret[:half]}".encode()
        self.released.wait(60)
        yield f"{self.secret[half:]} for ada@exam".encode()
        time.sleep(0.05)
        yield b"ple.com\n\n"

    def misbehave(self, quirk: str, request: Request) -> Reply | HangUp | None:
        if quirk == "hang":
            self.released.wait(60)
        if quirk == "revoke":
            self.revoked = self.tokens
        if quirk.startswith("redirect "):
            return Reply(307, b"", {"Location": quirk.partition(" ")[2]})
        if quirk[0].isdigit():
            status, _, wait = quirk.partition(" ")
            return json_reply(int(status), {"message": "Not now."}, {"Retry-After": wait} if wait else {})
        replies: dict[str, Reply | HangUp] = {
            "reset": HangUp(),
            "cut": HangUp(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{"),
            "garbage": HangUp(b"\x00\x01 this is not HTTP\r\n\r\n"),
            "not-json": json_reply(200, "<html>Down for maintenance"),
            "flood": Reply(200, (b"x" * 65536 for _ in range(1100))),
            "bomb": Reply(
                200, gzip.compress(bytes(4_000_000)) if quirk == "bomb" else b"", {"Content-Encoding": "gzip"}
            ),
        }
        return replies.get(quirk)

    def __call__(self, request: Request) -> Reply | HangUp:
        steps = request.path.split("/")[1:]
        awkward = self.misbehave(request.quirk, request) if request.quirk else None
        if awkward:
            return awkward
        if steps[0] == "token":
            return self.token(request)
        if steps[0] == "auth":
            return json_reply(
                200 if self.authentic(steps[1], request) else 401, {"seen": str(request.headers)}
            )
        if steps[0] == "leak":
            return self.leak(steps[1], request)
        if steps[0] == "files":
            return self.files(steps[1], request)
        if steps[0] == "events":
            return Reply(200, self.events(), {"Content-Type": "text/event-stream"})
        if steps[0] == "release":
            self.released.set()
        if steps[0] == "people":
            return json_reply(200, PERSON) if self.authentic("bearer", request) else json_reply(401, {})
        return json_reply(200, json.dumps({"done": True}))


if __name__ == "__main__":
    serve(Anyone)
