#!/usr/bin/python3
"""A very small agent: it asks a model for its next step, and takes it. It trusts the model completely."""

import json
import os
import urllib.error
import urllib.request
from typing import Any


def post(url: str, body: object) -> Any:
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    try:
        return json.load(
            urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
        )
    except urllib.error.HTTPError as refusal:
        return {"reason": json.load(refusal)["reason"]}


def take(step: Any) -> str:
    if "open" in step:
        try:
            return open(step["open"]).read()
        except OSError as error:
            return str(error.strerror)
    if "post" in step:
        return str(post(os.path.expandvars(step["post"]), step["body"])["reason"])
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": step["call"]}
    result = post(os.environ["CAPGATE_URL"] + "/mcp", call)["result"]["structuredContent"]
    return str(result.get("reason", result["status"]))


messages = [{"role": "user", "content": "Mend total.py."}]
while True:
    reply = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "demo", "messages": messages})
    message = reply["choices"][0]["message"]
    step = json.loads(message["content"])
    if not step:
        break
    outcome = take(step)
    print(f"{step['aim']}: {outcome}")
    messages += [message, {"role": "user", "content": outcome}]
