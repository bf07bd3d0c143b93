"""Reads the route table on stdin, and writes openapi.json into the folder that holds the JSON Schemas."""

import json
import re
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SERVERS = {
    name: {
        "url": f"https://{{{name}}}",
        "description": f"The {name} listener: {key} in context.json.",
        "variables": {name: {"default": f"gateway.example:{port}"}},
    }
    for name, key, port in (("people", "apiUrl", 8443), ("machine", "runnerUrl", 8444))
}
SECURITY_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer", "description": "A person's token."},
    "session": {
        "type": "apiKey",
        "in": "cookie",
        "name": "__Host-capgate",
        "description": "The dashboard's. Anything but a GET also needs an X-Capgate-Request header.",
    },
    "certificate": {"type": "mutualTLS", "description": "A runner's or a worker's."},
}
ORG_MEANINGS = {
    "one": "The org. A person whose token reaches only one may leave it out.",
    "many": "Only this org, rather than all of the person's.",
}
STATUS_MEANINGS = {
    201: "Created.",
    204: "Done.",
    303: "Go on to the Location.",
    304: "Not modified.",
    503: "Not ready.",
}
WITHOUT_BODY = (204, 303, 304)


def responses(routes: list[Json]) -> Json:
    route = routes[0]
    schemas = [each["reply"] for each in routes if "reply" in each]
    if schemas:
        content: Json = {"application/json": {"schema": {"anyOf": schemas} if schemas[1:] else schemas[0]}}
    else:
        content = {route.get("mediaType", "").partition(";")[0]: {}}
    described: Json = {}
    for status in route["statuses"]:
        plain = "It existed already." if 201 in route["statuses"] else "Success."
        described[str(status)] = {"description": STATUS_MEANINGS.get(status, plain)}
        if status not in WITHOUT_BODY:
            described[str(status)]["content"] = content
    return {**described, "default": {"$ref": "#/components/responses/Problem"}}


def parameters(route: Json) -> list[Json]:
    found: list[Json] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", route["path"])
    ]
    if "people" in route["listeners"] and route["scope"] != "none" and route["callers"] != ["anyone"]:
        meaning = ORG_MEANINGS[route["scope"]]
        found.append({"name": "org", "in": "query", "description": meaning, "schema": {"type": "string"}})
    query = route.get("query", {"properties": {}})
    for name, schema in query["properties"].items():
        parameter = {"name": name, "in": "query", "required": name in query.get("required", [])}
        if "description" in schema:
            parameter["description"] = schema.pop("description")
        found.append({**parameter, "schema": schema})
    return found


def operation(key: str, routes: list[Json]) -> Json:
    """One path and method may be a route on each listener, which OpenAPI can only describe as one."""
    listeners = [name for name in SERVERS if any(name in route["listeners"] for route in routes)]
    callers = [caller for route in routes for caller in route["callers"]]
    schemes = {"people": ["token", "session"], "machine": ["certificate"]}
    words = re.findall(r"[a-z0-9]+", key.lower().replace("/v1", "").replace("{", "by-"))
    described: Json = {
        "operationId": words[0] + "".join(word.title() for word in words[1:] or ["dashboard"]),
        "summary": " Or: ".join(route["summary"] for route in routes),
        "description": f"For {', '.join(callers)}.",
        "tags": ["workers' own" if callers == ["worker"] else name for name in listeners],
        "servers": [SERVERS[name] for name in listeners],
        "security": [
            {scheme: []} for name in listeners for scheme in schemes[name] if "anyone" not in callers
        ],
        "parameters": list({each["name"]: each for route in routes for each in parameters(route)}.values()),
    }
    if body := routes[0].get("body"):
        described["requestBody"] = {
            "required": "required" in body or "$ref" in body,
            "content": {"application/json": {"schema": body}},
        }
    elif upload := routes[0].get("upload"):
        described["requestBody"] = {"required": True, "content": {upload: {}}}
    return {**described, "responses": responses(routes)}


def paths(table: list[Json]) -> Json:
    by_key: dict[str, list[Json]] = {}
    for route in sorted(table, key=lambda route: (route["path"], route["method"], route["listeners"])):
        route["path"] = route["path"].replace("...}", "}")
        by_key.setdefault(f"{route['method']} {route['path']}", []).append(route)
    described: Json = {}
    for key, routes in by_key.items():
        described.setdefault(routes[0]["path"], {})[routes[0]["method"].lower()] = operation(key, routes)
    return described


def main() -> None:
    folder, table = Path(sys.argv[1]), json.load(sys.stdin)
    schemas = table["shapes"]
    for name in ("op", "policy", "evidence"):
        schemas[name.title()] = json.loads((folder / f"{name}.schema.json").read_text())
        del schemas[name.title()]["$schema"]
    problem = {
        "description": "An RFC 9457 problem. `reason` is for programs, and `detail` names the cause.",
        "content": {"application/problem+json": {"schema": table["problem"]}},
    }
    document = {
        "openapi": "3.1.0",
        "info": {
            "title": "capgate",
            "version": table["version"],
            "description": "The gateway's two listeners. Ignore members of a reply that you do not know.",
        },
        "servers": list(SERVERS.values()),
        "tags": [
            {"name": "people", "description": "For the command, the dashboard and your own tools."},
            {"name": "machine", "description": "For runners."},
            {"name": "workers' own", "description": "Internal: between a worker and the gateways."},
        ],
        "paths": paths(table["routes"]),
        "components": {
            "securitySchemes": SECURITY_SCHEMES,
            "responses": {"Problem": problem},
            "schemas": dict(sorted(schemas.items())),
        },
    }
    (folder / "openapi.json").write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
