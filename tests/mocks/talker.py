"""The agent's side of chatter.py. It is put before a test's code."""

import base64
import hashlib
import json
import os
import random
import time
import urllib.request
from collections.abc import Iterator
from typing import Any

noise = random.Random(1)


def prose(size: int) -> str:
    """Text that no compression shrinks by much."""
    return base64.b64encode(noise.randbytes(size * 3 // 4)).decode()


class Talk:
    """A conversation whose system prompt changes, and whose cache mark moves, with every call."""

    def __init__(self, model: str = "chatter", base: str = "", key: str = "none") -> None:
        self.url = (base or os.environ["CAPGATE_URL"] + "/profiles/anthropic") + "/v1/messages"
        self.model, self.key = model, key
        self.instructions = prose(8000)
        self.messages: list[dict[str, Any]] = []
        self.sent = b""

    def tokens(self, text: str, most: int = 1000) -> Iterator[str]:
        block: dict[str, object] = {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}
        self.messages.append({"role": "user", "content": [block]})
        system = f"It is turn {len(self.messages)}. {self.instructions}"
        asked = {"model": self.model, "max_tokens": most, "stream": True, "system": system}
        self.sent = json.dumps({**asked, "messages": self.messages}).encode()
        del block["cache_control"]
        headers = {"Content-Type": "application/json", "x-api-key": self.key}
        with urllib.request.urlopen(urllib.request.Request(self.url, self.sent, headers)) as reply:
            for line in reply:
                if b"text_delta" in line:
                    yield json.loads(line[6:])["delta"]["text"]

    def say(self, text: str, most: int = 1000) -> str:
        answer = "".join(self.tokens(text, most))
        self.messages.append({"role": "assistant", "content": answer})
        return answer


def grow(calls: int, size: int) -> dict[str, object]:
    """So many calls, the last of at least `size` bytes, with a second conversation between them."""
    main, side = Talk(), Talk()
    for call in range(calls):
        if call % 20 == 10:
            side.say(prose(1000))
        answer = main.say(prose((size - len(main.sent)) // (calls - call) - 1400))
    return {"size": len(main.sent), "hash": hashlib.sha256(main.sent).hexdigest(), "answer": answer}


def delays(talk: Talk) -> list[int]:
    """How many nanoseconds each token of the model "clock" took to arrive."""
    return [time.time_ns() - int(token) for token in talk.tokens("What time is it?")]


def turns(talk: Talk, size: int) -> list[int]:
    """How many nanoseconds each of some short turns takes, in a conversation that has `size` bytes."""
    talk.say(prose(size))
    times = []
    for _ in range(10):
        began = time.monotonic_ns()
        talk.say("Go on.")
        times.append(time.monotonic_ns() - began)
    return times
