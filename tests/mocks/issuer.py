"""A vendor with accounts: an OAuth2 issuer, an API at /me, and an MCP server at /mcp.

/authorize consents at once as its parameter `login`, and replies with what the redirect would carry.
GET /set?NAME=VALUE changes how the vendor behaves. Its tokens all start with the mock's secret.
"""

import base64
import hashlib
import itertools
import json
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from mockserver import Reply, Request, json_reply, serve

TOOL = {"name": "me", "inputSchema": {"type": "object"}}


@dataclass
class Grant:
    asked: dict[str, str]
    access: str = ""
    refresh: str = ""


class Issuer:
    def __init__(self, secret: str) -> None:
        self.secret = secret
        self.numbers = itertools.count(1)
        self.settings = {"needs": "read"}
        self.clients = {"known": secret}
        self.codes: dict[str, Grant] = {}
        self.grants: list[Grant] = []

    def fresh(self, kind: str) -> str:
        return f"{self.secret}-{kind}-{next(self.numbers)}-end"

    def client_of(self, request: Request) -> str | None:
        pair = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        name, _, secret = (unquote(part) for part in pair.partition(":"))
        return name if self.clients.get(name) == secret else None

    def token(self, request: Request, form: dict[str, str]) -> Reply:
        if self.settings.get("down"):
            return json_reply(503, {"error": "invalid_grant"})
        if not self.client_of(request):
            return json_reply(401, {"error": "invalid_client"})
        if form["grant_type"] == "refresh_token":
            grant = next((each for each in self.grants if each.refresh == form["refresh_token"]), None)
        elif grant := self.codes.pop(form["code"], None):
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            assert (proof, form["redirect_uri"]) == (
                grant.asked["code_challenge"],
                grant.asked["redirect_uri"],
            )
            self.grants.append(grant)
        if not grant or form.get("resource") != grant.asked.get("resource"):
            return json_reply(400, {"error": "invalid_grant"})
        grant.access = self.fresh("access")
        if self.settings.get("bare"):
            return json_reply(200, {"access_token": grant.access})
        grant.refresh = self.fresh("refresh")
        return json_reply(
            200, {"access_token": grant.access, "refresh_token": grant.refresh, "expires_in": 3600}
        )

    def resource(self, request: Request) -> Reply:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        grant = next((each for each in self.grants if token and each.access == token), None)
        if not grant or self.settings.get("refusing"):
            return json_reply(401, {}, {"WWW-Authenticate": 'Bearer scope="read"'})
        account = {"login": grant.asked["login"], "token": token}
        if request.path == "/me":
            return json_reply(200, account)
        message = json.loads(request.body)
        needs = self.settings["needs"]
        if message["method"] == "tools/call" and needs not in grant.asked["scope"].split():
            return json_reply(
                403, {}, {"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{needs}"'}
            )
        result = {
            "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}},
            "tools/list": {"tools": [TOOL]},
            "tools/call": {"content": [], "structuredContent": account},
        }[message["method"]]
        return json_reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": result})

    def __call__(self, request: Request) -> Reply:
        origin = f"http://{request.headers['Host']}"
        form = dict(parse_qsl(request.body.decode()))
        match request.path:
            case "/.well-known/oauth-protected-resource/mcp":
                return json_reply(200, {"resource": f"{origin}/mcp", "authorization_servers": [origin]})
            case "/.well-known/oauth-authorization-server":
                paths = {
                    "authorization": "authorize",
                    "token": "token",
                    "registration": "register",
                    "revocation": "revoke",
                }
                document = {f"{name}_endpoint": f"{origin}/{path}" for name, path in paths.items()}
                return json_reply(
                    200, {"issuer": origin, "code_challenge_methods_supported": ["S256"], **document}
                )
            case "/register":
                name = f"client-{len(self.clients)}"
                self.clients[name] = self.fresh("client")
                return json_reply(201, {"client_id": name, "client_secret": self.clients[name]})
            case "/authorize":
                code = f"code-{next(self.numbers)}"
                self.codes[code] = Grant(request.query)
                return json_reply(200, {"state": request.query["state"], "code": code, "iss": origin})
            case "/token":
                return self.token(request, form)
            case "/revoke" if self.client_of(request) and not self.settings.get("down"):
                self.grants = [
                    each for each in self.grants if form["token"] not in (each.access, each.refresh)
                ]
            case "/me" | "/mcp":
                return self.resource(request)
            case "/set":
                self.settings.update(request.query)
            case "/expire-tokens":
                for grant in self.grants:
                    grant.access = ""
            case "/revoke-grants":
                self.grants = [each for each in self.grants if each.asked["login"] != request.query["login"]]
            case "/forget-clients":
                self.clients = dict.fromkeys(self.clients, "forgotten")
            case _:
                return json_reply(404, {})
        return json_reply(200, {"grants": len(self.grants)})


if __name__ == "__main__":
    serve(Issuer)
