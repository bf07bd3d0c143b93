"""A model that streams many tokens, as Anthropic's API does. The one named "clock" says the time in each."""

import json
import random
import time
from collections.abc import Iterator

from mockserver import Reply, Request, Vendor, serve

TOKENS = 300


def event(kind: str, **members: object) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **members})}\n\n".encode()


def token(text: str) -> bytes:
    return event("content_block_delta", index=0, delta={"type": "text_delta", "text": text})


def stream(body: bytes) -> Iterator[bytes]:
    yield event("message_start", message={"usage": {"input_tokens": len(body) // 4, "output_tokens": 1}})
    yield event("content_block_start", index=0, content_block={"type": "text", "text": ""})
    if b'"clock"' in body:
        for _ in range(TOKENS):
            time.sleep(0.01)
            yield token(f"{time.time_ns()} ")
    else:
        words = random.Random(len(body))
        yield b"".join(token(f"{words.getrandbits(16):x} ") for _ in range(TOKENS))
    yield event("content_block_stop", index=0)
    yield event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": TOKENS})
    yield event("message_stop")


def chatter(secret: str) -> Vendor:
    def answer(request: Request) -> Reply:
        if request.headers.get("x-api-key") != secret:
            return Reply(401)
        return Reply(200, stream(request.body), {"Content-Type": "text/event-stream"})

    return answer


if __name__ == "__main__":
    serve(chatter)
