"""Holds schemas/ to the tables it is made from, to the shipped files, and to a real gateway's replies."""

import hashlib
import http.client
import io
import json
import os
import re
import ssl
import subprocess
import tarfile
import urllib.parse

import pytest
from conftest import BUILD, PYTHON, ROOT, apply, command

jsonschema = pytest.importorskip("jsonschema")
Validator = jsonschema.Draft202012Validator
SCHEMAS = ROOT / "schemas"

# These need a worker's grant, an OpenID or OAuth provider, a browser, an agent, a run that died, or an
# unanswered vendor call.
NOT_TOURED = re.compile(
    r"/v1/(worker|oidc|oauth|dead-letters)/|/(resolve|close|screenshot|attachment|connect)$"
)


def validator(name):
    return Validator(json.loads((SCHEMAS / f"{name}.schema.json").read_text()))


def test_the_files_are_what_the_tables_give(tmp_path):
    subprocess.run(
        [ROOT / "scripts/schemas", tmp_path], env={**os.environ, "CAPGATE_BUILD": BUILD}, check=True
    )
    assert sorted(os.listdir(tmp_path)) == sorted(os.listdir(SCHEMAS))
    stale = [
        file.name for file in tmp_path.iterdir() if file.read_text() != (SCHEMAS / file.name).read_text()
    ]
    assert not stale, "run scripts/schemas"
    for file in SCHEMAS.glob("*.schema.json"):
        Validator.check_schema(json.loads(file.read_text()))


def test_shipped_files_fit_the_schemas_that_they_name(tmp_path):
    command("init", tmp_path)
    files = [
        *tmp_path.glob("*.json"),
        *ROOT.glob("examples/tools/*.json"),
        *ROOT.glob("examples/*/config/*.json"),
    ]
    for file in [*files, *ROOT.glob("examples/*/config/orgs/*.json")]:
        document = json.loads(file.read_text())
        Validator(json.loads((file.parent / document["$schema"]).read_text())).validate(document)


@pytest.mark.parametrize(
    "name, wrong",
    [
        ("op", {"op": "exec_argv", "args": {"argv": "ls"}}),
        ("op", {"op": "artifact_read", "args": {"path": "input/a", "maxByte": 1}}),
        ("policy", {"rules": [{"id": "a", "effect": "allow", "when": {"opp": []}}]}),
        ("org", {"rules": [{"id": "a", "effect": "permit", "when": {}}]}),
        ("tool", {"name": "a", "request": {"method": "GET"}}),
        ("manifest", {"runnerVersion": "1.0.0"}),
        ("evidence", {}),
    ],
)
def test_a_mistake_does_not_fit(name, wrong):
    assert not validator(name).is_valid(wrong)


def closed(schema):
    """A client ignores members that it does not know, but here each must be described."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    more = (
        {"additionalProperties": False} if schema.get("type") == "object" and "properties" in schema else {}
    )
    return {**more, **{key: closed(value) for key, value in schema.items()}}


class Tour:
    """Makes requests, and holds them and their replies to the OpenAPI file."""

    def __init__(self, deployment, org):
        self.api = closed(json.loads((SCHEMAS / "openapi.json").read_text()))
        self.deployment = deployment
        self.tls = {
            name: ssl.create_default_context(cafile=deployment["caFile"]) for name in ("people", "machine")
        }
        self.values = {"org": org}
        self.visited = set()
        self.faults = []

    def check(self, where, schema, value):
        for error in Validator({**schema, "components": self.api["components"]}).iter_errors(value):
            self.faults.append(f"{where}: {list(error.path)}: {error.message[:300]}")

    def send(self, listener, request, body=None, refused=False, **query):
        method, template = request.split()
        operation = self.api["paths"][template][method.lower()]
        assert listener in operation["tags"]
        declared = {each["name"]: each["required"] for each in operation["parameters"] if "required" in each}
        assert query.keys() <= declared.keys()
        headers = {"X-Capgate-Request": "1"}
        if listener == "people":
            headers["Authorization"] = f"Bearer {self.deployment['tokenFile'].read_text().strip()}"
            query = {"org": self.values["org"], **query}
        if isinstance(body, dict):
            self.check(request, operation["requestBody"]["content"]["application/json"]["schema"], body)
            body = json.dumps(body)
        address = urllib.parse.urlsplit(
            self.deployment["apiUrl" if listener == "people" else "runnerUrl"]
        ).netloc
        connection = http.client.HTTPSConnection(address, context=self.tls[listener], timeout=90)
        connection.request(
            method, f"{template.format(**self.values)}?{urllib.parse.urlencode(query)}", body, headers
        )
        reply = connection.getresponse()
        media = reply.headers.get_content_type()
        text = b"" if media == "text/event-stream" else reply.read()
        connection.close()
        self.visited.add(request)
        self.status = reply.status
        assert refused == (reply.status >= 400), f"{request}: {text}"
        problem = self.api["components"]["responses"]["Problem"]
        content = (problem if refused else operation["responses"][str(reply.status)]).get("content")
        assert (media in content or "*/*" in content) if content else not text, request
        if not media.endswith("json"):
            return text
        self.check(request, content[media]["schema"], json.loads(text))
        return json.loads(text)

    def person(self, *arguments, **more):
        return self.send("people", *arguments, **more)

    def runner(self, *arguments, **more):
        return self.send("machine", *arguments, **more)

    def operations(self):
        for path, methods in self.api["paths"].items():
            yield from ((f"{method.upper()} {path}", operation) for method, operation in methods.items())


def enrol(tour, folder):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", folder / "key"]
    csr = subprocess.run(
        ["openssl", "req", "-new", *key, "-subj", "/CN=x"], capture_output=True, text=True
    ).stdout
    build = tour.person("GET /v1/builds")["builds"][0]
    tour.person(
        "POST /v1/builds", {name: build[name] for name in ("runnerHash", "name", "buildId", "manifestHash")}
    )
    token = tour.person("POST /v1/bootstrap-tokens", {"runnerHash": build["runnerHash"]})["token"]
    (folder / "chain").write_text(
        tour.runner("POST /v1/enrolments", {"token": token, "csr": csr})["certificate"]
    )
    tour.tls["machine"].load_cert_chain(folder / "chain", folder / "key")
    newest = tour.runner("GET /v1/manifest")
    tour.values["hash"] = newest["manifestHash"]
    registration = {name: newest[name] for name in ("manifest", "manifestHash", "policyHash")}
    registration |= {
        "runnerHash": build["runnerHash"],
        "runnerVersion": "1.0.0",
        "environment": "development",
    }
    registration |= {"supportedOps": ["exec_argv"], "bootedAt": newest["publishedAt"]}
    tour.runner("POST /v1/registrations", registration)
    tour.runner(
        "POST /v1/refresh-failures", {"manifestHash": newest["manifestHash"], "reason": "unavailable"}
    )
    tour.runner("POST /v1/certificates", {"csr": csr})
    tour.person("POST /v1/worker-certificates", {"name": "toured", "csr": csr})


def work(tour):
    tour.values["run"] = tour.runner("POST /v1/runs", {"manifestHash": tour.values["hash"]})["id"]
    uploaded = tour.runner("PUT /v1/runs/{run}/files", b"x", path="input/a")
    tour.runner("POST /v1/runs/{run}/files", {"files": [{"path": "input/b", "contentBase64": "eA=="}]})
    tour.runner("POST /v1/runs/{run}/files/content", {"paths": ["input/b"]})
    tour.runner("DELETE /v1/runs/{run}/files", path="input/b")
    tour.values["artifact"] = tour.runner("POST /v1/runs/{run}/artifacts", b"x")["id"]
    tour.runner("POST /v1/runs/{run}/refusals", {"id": "no", "reason": "op_not_allowed", "message": "No."})
    program = {"op": "exec_argv", "args": {"argv": [PYTHON, "-c", "print(open('output/a', 'w'))"]}}
    line = tour.runner("POST /v1/runs/{run}/ops", program, waitMs=80_000, live="true")
    validator("evidence").validate(line["evidence"])
    call = {"op": "tool_call", "args": {"tool": "look", "input": {"key": "k1"}}}
    assert tour.runner("POST /v1/runs/{run}/ops", call)["status"] == "ok"
    write = {"op": "artifact_write", "args": {"path": "output/ask/a", "content": ""}}
    tour.person("POST /v1/decisions", {**write, "explain": True})
    for ending in ("approve", "deny", "votes", "cancel"):
        held = tour.runner("POST /v1/runs/{run}/ops", write)
        tour.values |= {"approval": held["approvalId"], "op": held["id"]}
        assert tour.person("GET /v1/approvals")["approvals"]
        if ending == "votes":
            votes = [{"id": each, "decision": "deny"} for each in (held["approvalId"], "absent")]
            tour.person("POST /v1/approvals/votes", {"votes": votes})
        elif ending == "cancel":
            tour.runner("POST /v1/runs/{run}/ops/{op}/cancel")
        else:
            tour.person(f"POST /v1/approvals/{{approval}}/{ending}", {"comment": "Seen."})
        tour.runner("GET /v1/runs/{run}/ops/{op}")
    copy = {"op": "artifact_write", "args": {"path": "output/ask/a", "contentRef": uploaded["id"]}}
    tour.values["approval"] = tour.runner("POST /v1/runs/{run}/ops", copy)["approvalId"]
    tour.person("POST /v1/approvals/{approval}/deny", {})
    tour.values["op"] = line["id"]
    tour.runner("POST /v1/runs/{run}/open-calls", {"id": line["id"], "requestHash": tour.values["hash"]})
    assert tour.runner("POST /v1/runs/{run}/open-calls", {"id": line["id"]})["state"] == "joined"
    tour.runner("DELETE /v1/open-calls/{op}")
    for step in ("heartbeat", "detach", "reclaim", "resume"):
        tour.runner(f"POST /v1/runs/{{run}}/{step}")


def administer(tour):
    published = tour.person("GET /v1/manifests/{hash}")
    tour.person("POST /v1/manifests", {name: published[name] for name in ("manifest", "policy", "tools")})
    tour.person("POST /v1/orgs", {"name": "toured"})
    token = tour.person(
        "POST /v1/tokens", {"person": "ana", "roles": [{"org": tour.values["org"], "role": "ops"}]}
    )
    tour.person("POST /v1/session", {"token": token["token"]})
    tour.person("DELETE /v1/session")
    tour.person("POST /v1/sign-in-links")
    tour.person("POST /v1/revocations", {"kind": "token", "subject": token["id"], "comment": "Done."})
    tour.person("PUT /v1/secrets/{name}", {"value": "a secret value", "origins": [tour.values["vendor"]]})
    tour.person("POST /v1/master-key/rekey")
    for status in (201, 200):
        tour.person("PUT /v1/webhooks/{name}", {"url": tour.values["vendor"], "allowPrivateAddress": True})
        assert tour.status == status
    tour.person("POST /v1/webhooks/{name}/test")
    tour.person("PUT /v1/retention", {"contentsMs": 10**10, "filesMs": 10**10})
    tour.values["hold"] = tour.person("POST /v1/holds", {"comment": "Kept.", "runId": tour.values["run"]})[
        "id"
    ]
    tour.person("POST /v1/ledger/epochs", {"comment": "Restored."})
    with tarfile.open(fileobj=(image := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("empty"))
    tour.values["digest"] = f"sha256:{hashlib.sha256(image.getvalue()).hexdigest()}"
    for status in (201, 200):
        tour.person("PUT /v1/images/{digest}", image.getvalue(), name="empty")
        assert tour.status == status
    key = tour.person("GET /v1/keys")["keys"][0]["publicKey"]
    for status in (201, 200):
        tour.person("PUT /v1/workers/{worker}", {"evidenceKey": key})
        assert tour.status == status
    for step in ("drain", "resume"):
        tour.person(f"POST /v1/workers/{{worker}}/{step}")


def test_real_requests_and_replies_fit_the_openapi_file(deployment, empty_org, mock, tmp_path):
    vendor = mock("nango", "key")
    tool = {
        "name": "look",
        "effect": "read",
        "input": {"type": "object", "properties": {"key": {"type": "string"}}},
        "request": {"method": "GET", "url": f"{vendor}/_requests"},
        "auditKeys": {"key": "/input/key"},
        "allowPrivateAddress": True,
    }
    apply(tmp_path / "config", [tool])
    tour = Tour(deployment, empty_org)
    tour.values |= {"name": "toured", "worker": "toured", "vendor": vendor}
    tour.values["path"] = next((ROOT / "gateway/dashboard").glob("*.js")).name
    enrol(tour, tmp_path)
    work(tour)
    administer(tour)

    required = {"path": "input/a", "value": "k1", "from": 1, "position": 1}
    for request, operation in tour.operations():
        if request.startswith("GET") and not NOT_TOURED.search(request):
            names = [
                each["name"]
                for each in operation["parameters"]
                if each["in"] == "query" and each.get("required")
            ]
            switches = [
                each["name"]
                for each in operation["parameters"]
                if each["in"] == "query" and each["schema"].get("type") == "boolean"
            ]
            for listener in operation["tags"]:
                query = {name: required[name] for name in names}
                query |= {"runId": tour.values["run"]} if request == "GET /v1/artifacts" else {}
                tour.send(listener, request, **query)
                for name in switches if listener == "people" else ():
                    tour.send(listener, request, **query, **{name: "true"})
    tour.person("GET /v1/dead-letters/{run}", refused=True)
    tour.values["session"] = "default"
    tour.person("POST /v1/runs/{run}/sessions/{session}/close", refused=True)
    for path in ("secrets/{name}", "webhooks/{name}", "holds/{hold}", "images/{digest}", "workers/{worker}"):
        tour.person(f"DELETE /v1/{path}")
    tour.runner("POST /v1/runs/{run}/finish")
    tour.person("POST /v1/runs/{run}/cancel")
    tour.person("POST /v1/erasures", {"runId": tour.values["run"]})
    tour.person("GET /v1/runs/{run}/ops/{op}")

    assert not tour.faults, "\n".join(dict.fromkeys(tour.faults))
    assert {request for request, _ in tour.operations() if not NOT_TOURED.search(request)} <= tour.visited
