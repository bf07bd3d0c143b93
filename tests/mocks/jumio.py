"""Jumio's token and retrieval services. The first step of a path stands for the host name, such as
/auth.amer-1.jumio.ai/oauth2/token, and the account lives in the region emea-1 alone."""

import base64
import json
import re
import time

from mockserver import Reply, Request, json_reply, serve

ACCOUNT = "11111111-1111-4111-8111-111111111111"
WORKFLOW = "22222222-2222-4222-8222-222222222222"
RETRIEVAL = re.compile(
    r"/retrieval\.emea-1\.jumio\.ai/api/v1/accounts/([^/]+)/workflow-executions/([^/]+)(/status)?"
)
LINK = f"https://retrieval.emea-1.jumio.ai/api/v1/accounts/{ACCOUNT}"
PASSED = {"type": "PASSED", "details": {"label": "OK"}}
DETAILS = {
    "workflow": {
        "id": WORKFLOW,
        "status": "PROCESSED",
        "definitionKey": "10011",
        "userReference": "PERSONAL-user",
        "customerInternalReference": "PERSONAL-reference",
    },
    "account": {"id": ACCOUNT},
    "createdAt": "2027-01-05T09:00:00.000Z",
    "startedAt": "2027-01-05T09:00:05.000Z",
    "completedAt": "2027-01-05T09:01:00.000Z",
    "credentials": [
        {"id": "c1", "category": "ID", "parts": [{"classifier": "FRONT", "href": f"{LINK}/PERSONAL"}]}
    ],
    "decision": {"type": "REJECTED", "details": {"label": "REJECTED"}, "risk": {"score": 100.0}},
    "capabilities": {
        "extraction": [
            {
                "id": "e1",
                "decision": PASSED,
                "data": {
                    "firstName": "PERSONAL",
                    "lastName": "PERSONAL",
                    "dateOfBirth": "1990-01-01",
                    "documentNumber": "PERSONAL",
                    "address": {"line1": "PERSONAL"},
                    "fieldAddedLater": "PERSONAL",
                },
            }
        ],
        "liveness": [{"id": "l1", "validFaceMapForAuthentication": f"{LINK}/PERSONAL", "decision": PASSED}],
        "imageChecks": [
            {"id": "i1", "decision": PASSED, "data": {"faceSearchFindings": {"findings": ["PERSONAL"]}}}
        ],
        "watchlistScreening": [
            {"id": "w1", "decision": {"type": "WARNING"}, "data": {"searchResultUrl": "PERSONAL"}}
        ],
    },
}


def problem(status: int, title: str) -> Reply:
    return json_reply(status, {"title": title, "status": status, "detail": f"{title}."})


class Jumio:
    def __init__(self, secret: str) -> None:
        self.basic = "Basic " + base64.b64encode(secret.encode()).decode()
        self.token = ""
        self.token_ends = 0
        self.arrivals: list[float] = []

    def issue(self, request: Request) -> Reply:
        """While a token lives it is handed out again, with the full expires_in."""
        if request.headers["Authorization"] != self.basic:
            return problem(403, "Forbidden")
        if request.method != "POST" or request.body != b"grant_type=client_credentials":
            return problem(400, "Bad Request")
        if time.time() >= self.token_ends:
            self.token_ends = int(time.time()) + (600 if request.quirk == "old-token" else 3600)
            claims = (
                base64.urlsafe_b64encode(json.dumps({"exp": self.token_ends}).encode()).decode().rstrip("=")
            )
            self.token = f"eyJhbGciOiJSUzI1NiJ9.{claims}.c2lnbmF0dXJl"
        return json_reply(200, {"access_token": self.token, "expires_in": 3600, "token_type": "Bearer"})

    def __call__(self, request: Request) -> Reply:
        if request.path == "/auth.emea-1.jumio.ai/oauth2/token":
            return self.issue(request)
        if request.path.startswith("/auth."):
            return problem(403, "Forbidden")
        now = time.monotonic()
        self.arrivals = [at for at in self.arrivals if at > now - 1] + [now]
        if request.quirk == "throttle" or len(self.arrivals) > 15:
            return problem(429, "Too Many Requests")
        named = re.fullmatch(r".+ .+/v.+", request.headers.get("User-Agent", ""))
        if request.headers["Accept"] != "application/json" or not named:
            return Reply(403)
        if request.headers["Authorization"] != f"Bearer {self.token}" or time.time() >= self.token_ends:
            return Reply(401)
        asked = RETRIEVAL.fullmatch(request.path)
        if not asked or asked.group(1, 2) != (ACCOUNT, WORKFLOW):
            return Reply(404)
        if not asked[3]:
            return json_reply(200, DETAILS)
        return json_reply(
            200,
            {
                "account": {"id": ACCOUNT, "href": LINK},
                "workflowExecution": {
                    "id": WORKFLOW,
                    "href": f"{LINK}/workflow-executions/{WORKFLOW}",
                    "definitionKey": "10011",
                    "status": "PROCESSED",
                },
            },
        )


if __name__ == "__main__":
    serve(Jumio)
