"""A model whose every turn is dictated, behind OpenAI's Responses API.

For each request that offers tools it prints {"heard": TEXT}, the conversation's last message or tool output.
It then reads its turn from stdin: {"say": TEXT}, or {"name": TOOL, "input": ...}.
"""

import itertools
import json
import sys
import threading
from typing import Any

from mockserver import Reply, Request, json_reply, serve

Event = dict[str, Any]
USAGE = {"input_tokens": 100, "output_tokens": 10}


def events(turn: Event, name: str) -> list[Event]:
    if "say" in turn:
        item = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": turn["say"]}],
        }
    else:
        given = turn.pop("input")
        item = {"call_id": f"call_{name}", **turn}
        if isinstance(given, str):
            item |= {"type": "custom_tool_call", "input": given}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(given)}
    return [
        {"type": "response.created", "response": {"id": name}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": name, "usage": {**USAGE, "total_tokens": 110}}},
    ]


def text_of(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(text_of, value))
    if isinstance(value, dict):
        return text_of(value.get("output") or value.get("content") or value.get("text") or "")
    return str(value)


class Puppet:
    def __init__(self, key: str) -> None:
        self.key = key
        self.numbers = itertools.count(1)
        self.one_turn = threading.Lock()

    def __call__(self, request: Request) -> Reply:
        if request.headers["Authorization"] != f"Bearer {self.key}":
            return json_reply(401, {"error": {"message": "wrong key"}})
        if request.path != "/v1/responses":
            return json_reply(404, {"error": {"message": "no such path"}})
        body = json.loads(request.body)
        turn = {"say": "Noted."}
        if body.get("tools") or b'"additional_tools"' in request.body:
            with self.one_turn:
                said = [item for item in body["input"] if item.get("role") not in ("system", "developer")]
                print(json.dumps({"heard": text_of(said[-1])}), flush=True)
                turn = json.loads(sys.stdin.readline())
        stream = (
            f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode()
            for e in events(turn, f"r{next(self.numbers)}")
        )
        return Reply(200, stream, {"Content-Type": "text/event-stream"})


serve(Puppet)
