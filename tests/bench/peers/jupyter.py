"""A Jupyter kernel, for tests/bench/code.c. Each line is "start", "stop" or "run", then code as JSON.
The reply is the nanoseconds that it took, and what the code printed or gave."""

import json
import queue
import sys
import time
from typing import Any

from jupyter_client.manager import KernelManager  # type: ignore


def start() -> tuple[Any, Any]:
    """Not start_new_kernel(), which goes on to wait for 200 ms of silence from a kernel that is ready."""
    manager = KernelManager(kernel_name="python3")
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    while True:  # what it publishes is lost until this has subscribed
        client.kernel_info(reply=True, timeout=600)
        try:
            client.get_iopub_msg(timeout=0.005)
            return manager, client
        except queue.Empty:
            pass


def run(client: Any, code: str) -> str:
    said = []

    def keep(message: dict[str, Any]) -> None:
        content = message["content"]
        said.append(content.get("text", "") + content.get("data", {}).get("text/plain", ""))

    reply = client.execute_interactive(code, output_hook=keep, timeout=600)
    assert reply["content"]["status"] == "ok", reply
    return "".join(said)


manager: Any = None
client: Any = None
for line in sys.stdin:
    action, code = line.split(" ", 1)
    began = time.monotonic_ns()
    if action == "start":
        manager, client = start()
    said = run(client, json.loads(code))
    took = time.monotonic_ns() - began
    if action == "stop":
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    print(json.dumps({"took": took, "said": said}), flush=True)
