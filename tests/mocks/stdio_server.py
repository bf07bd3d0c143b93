"""An MCP server of 2025-11-25 over stdio that does as it is told, and so can misbehave in every way.

Its one tool, `run`, executes its input's `code`, and says what that leaves in `said`. The argument is how it
meets a request that comes before `initialize`: refuse, ignore or crash; or `fail` or `mute` at once.
"""

import json
import os
import sys
import time

manner = sys.argv[1]
tool = {"name": "run", "inputSchema": {"type": "object"}}
cancelled = []
calls = 0


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def attempt(action):
    try:
        return action()
    except OSError as error:
        return getattr(error, "code", None) or os.strerror(error.errno or 0)


def call(message):
    global calls
    calls += 1
    token = message["params"]["_meta"]["progressToken"]
    scope = globals()
    scope.update(said="done", id=message["id"], token=token)
    exec(message["params"]["arguments"]["code"], scope)
    if scope["said"] is not None:
        send(id=message["id"], result={"content": [{"type": "text", "text": str(scope["said"])}]})


if manner == "fail":
    sys.exit("cannot find its database")
if manner == "mute":
    print("waiting for a lock", file=sys.stderr, flush=True)
    time.sleep(600)
for line in sys.stdin:
    message = json.loads(line)
    method = message.get("method")
    if method == "initialize":
        about = {
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "mock", "version": "1"},
        }
        send(id=message["id"], result={"protocolVersion": "2025-11-25", **about})
    elif method == "tools/list":
        send(id=message["id"], result={"tools": [tool]})
    elif method == "tools/call":
        call(message)
    elif method == "notifications/cancelled":
        cancelled.append(message["params"]["requestId"])
    elif method and "id" in message and manner == "crash":
        sys.exit("a request came before initialize")
    elif method and "id" in message and manner == "refuse":
        send(id=message["id"], error={"code": -32601, "message": "Method not found"})
