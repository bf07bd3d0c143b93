"""A provider of models: OpenAI's Responses and Chat Completions, and Anthropic's Messages.

Every answer is "Hello", and takes 100 tokens in, 40 of them cached, and 20 out. Quirks: `busy` answers 429,
`late` 408, `reset` hangs up, `cut` ends a stream after its first event, and `hold` waits, after that event
if it streams, until someone lists the models.
"""

import json
import threading
from collections.abc import Iterator
from typing import Any

from mockserver import HangUp, Reply, Request, Vendor, json_reply, serve

Event = dict[str, Any]
Answer = tuple[Event, list[Event]]


def response(asked: Event) -> Answer:
    part = {"type": "output_text", "text": "Hello", "annotations": []}
    item = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    begun = {
        "id": "resp_1",
        "object": "response",
        "model": asked["model"],
        "output": [],
        "usage": None,
    }
    usage = {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 40},
        "output_tokens": 20,
        "total_tokens": 120,
    }
    whole = {**begun, "status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": begun},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def completion(asked: Event) -> Answer:
    head = {"id": "chatcmpl-1", "model": asked["model"]}
    message = {"role": "assistant", "content": "Hello"}
    usage = {
        "prompt_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 40},
        "completion_tokens": 20,
    }
    chunks = [
        {
            **head,
            "choices": [{"index": 0, "delta": message, "finish_reason": None}],
            "usage": None,
        },
        {
            **head,
            "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}],
            "usage": None,
        },
    ]
    if asked.get("stream_options", {}).get("include_usage"):
        chunks.append({**head, "choices": [], "usage": usage})
    return {
        **head,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": usage,
    }, chunks


def message(asked: Event) -> Answer:
    usage = {
        "input_tokens": 50,
        "cache_creation_input_tokens": 10,
        "cache_read_input_tokens": 40,
        "output_tokens": 1,
    }
    begun = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": asked["model"],
        "content": [],
    }
    content = [{"type": "text", "text": "Hello"}]
    return {
        **begun,
        "content": content,
        "stop_reason": "end_turn",
        "usage": {**usage, "output_tokens": 20},
    }, [
        {"type": "message_start", "message": {**begun, "usage": usage}},
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "text", "text": ""},
        },
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": "Hello"},
        },
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 20},
        },
        {"type": "message_stop"},
    ]


ENDPOINTS = {
    "/v1/responses": response,
    "/v1/chat/completions": completion,
    "/v1/messages": message,
}


def provider(secret: str) -> Vendor:
    released = threading.Event()

    def stream(events: list[Event], quirk: str | None) -> Iterator[bytes]:
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            yield f"{name}data: {json.dumps(event)}\n\n".encode()
            if quirk == "cut":
                raise ConnectionAbortedError
            if quirk == "hold":
                released.wait()
        if "choices" in events[0]:
            yield b"data: [DONE]\n\n"

    def answer(request: Request) -> Reply | HangUp:
        if secret not in (
            request.headers["x-api-key"],
            request.headers.get("Authorization", "")[len("Bearer ") :],
        ):
            return json_reply(401, {"error": {"type": "authentication_error", "message": "wrong key"}})
        if request.path == "/v1/models":
            released.set()
            return json_reply(200, {"data": [{"id": "mock"}]})
        if request.quirk == "reset":
            return HangUp()
        if request.quirk == "busy":
            return json_reply(429, {"error": {"type": "rate_limit_error", "message": "slow down"}})
        if request.quirk == "late":
            return json_reply(
                408,
                {"error": {"type": "timeout", "message": "the model is still at work"}},
            )
        if request.path not in ENDPOINTS:
            return json_reply(200, {"input_tokens": 100})
        asked = json.loads(request.body)
        whole, events = ENDPOINTS[request.path](asked)
        if asked.get("stream"):
            return Reply(
                200,
                stream(events, request.quirk),
                {"Content-Type": "text/event-stream; charset=utf-8"},
            )
        if request.quirk == "hold":
            released.wait()
        return json_reply(200, whole)

    return answer


if __name__ == "__main__":
    serve(provider)
