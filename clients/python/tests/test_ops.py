import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from conftest import PYTHON, ROOT, apply, command, eventually, pending_approval

import capgate


def state_of(run):
    return command("runs", "show", run.id)[0]["state"]


def test_ops_are_methods_and_leaving_finishes_the_run(org, tmp_path):
    (tmp_path / "in.txt").write_text("given")
    with capgate.Run(inputs=[tmp_path / "in.txt"], out=tmp_path / "out", on_behalf_of="ana") as run:
        assert run.show()["onBehalfOf"] == "ana"
        assert run.artifact_write("output/a.txt", "h\u00e9\n\u2028").size == 7
        run.artifact_write("output/b.bin", b"\xff\0")
        run.artifact_write("output/large.txt", "x" * 9_000_000)
        assert run.artifact_read("output/a.txt").text == "h\u00e9\n\u2028"
        assert run.artifact_read("output/b.bin").data == b"\xff\0"
        part = run.artifact_read("input/in.txt", offset=1, max_bytes=2)
        assert (part.text, part.size, part.truncated) == ("iv", 5, True)
        assert [file.size for file in run.artifact_list("output")] == [7, 2, 9_000_000]
        ran = run.exec_argv([PYTHON, "-c", "print(input()); exit(3)"], stdin="echo\n")
        assert (ran.exit_code, ran.stdout, ran.evidence["cleanup"]["processTreeReaped"]) == (
            3,
            "echo\n",
            True,
        )
        killed = run.exec_argv([PYTHON, "-c", "import os; os.abort()"])
        assert (killed.exit_code, killed.signal) == (128 + signal.SIGABRT, signal.SIGABRT)
    assert state_of(run) == "finished"
    assert (tmp_path / "out/b.bin").read_bytes() == b"\xff\0"
    with pytest.raises(capgate.RunError, match="closed"):
        run.artifact_list()


def test_what_is_not_ok_raises_with_its_reason_and_the_run_goes_on(org):
    with capgate.Run() as run:
        for kind, reason, attempt in [
            (capgate.Denied, "executable_not_allowed", lambda: run.exec_argv(["/usr/bin/id"])),
            (capgate.Denied, "raw_shell_unsupported", lambda: run.exec_argv("ls | wc")),
            (capgate.Denied, "path_outside_workspace", lambda: run.artifact_read("/etc/passwd")),
            (capgate.Denied, "op_not_allowed", lambda: run.browser_step("read")),
            (capgate.Failed, "not_found", lambda: run.artifact_read("input/none")),
            (capgate.Timeout, "timeout", lambda: run.exec_argv([PYTHON, "-c", "while 1: 0"], timeout_ms=100)),
        ]:
            with pytest.raises(kind) as raised:
                attempt()
            assert pickle.loads(pickle.dumps(raised.value)).reason == reason
            assert raised.value.message and raised.value.op_id
        assert run.submit({"op": "shell"})["reason"] == "raw_shell_unsupported"
        assert run.artifact_list() == []


def test_a_run_that_cannot_start_says_why(org, tmp_path):
    with pytest.raises(capgate.RunError, match="cannot start"):
        capgate.Run(capgate.Command(program=tmp_path / "absent"))
    with pytest.raises(capgate.RunError, match="capgate dev"):
        capgate.Run(capgate.Command(directory=tmp_path))
    with pytest.raises(capgate.RunError, match="absent.csv"):
        capgate.Run(inputs=[tmp_path / "absent.csv"])


def test_an_exception_cancels_the_run_and_a_cancelled_run_does_not_close_quietly(org):
    with pytest.raises(ZeroDivisionError), capgate.Run() as run:
        1 / 0
    assert state_of(run) == "cancelled"
    with pytest.raises(capgate.RunError), capgate.Run() as run:
        command("runs", "cancel", run.id)


def test_threads_get_their_own_results_and_one_can_cancel_the_others(org):
    with capgate.Run(parallel=4) as run, ThreadPoolExecutor(8) as pool:
        sizes = pool.map(lambda size: run.artifact_write(f"output/{size}", "x" * size).size, range(40))
        assert list(sizes) == list(range(40))
        sleeping = pool.submit(
            run.exec_argv, [PYTHON, "-c", "import time; time.sleep(100)"], timeout_ms=100_000
        )
        eventually(lambda: run.show()["openOps"])
        run.cancel()
        assert isinstance(sleeping.exception(), capgate.Cancelled)


def test_an_op_waits_for_a_person_and_a_detached_run_resumes(org):
    with capgate.Run() as run, ThreadPoolExecutor() as pool:
        waiting = pool.submit(run.artifact_write, "output/ask/a", "no")
        command("approvals", "deny", pending_approval(), "--comment", "Not today.")
        assert waiting.exception().reason == "approval_denied"
        assert waiting.exception().line["approvalComment"] == "Not today."
    with capgate.Run(detach=True) as run, pytest.raises(capgate.Pending) as pending:
        run.artifact_write("output/ask/b", "yes", id="asked")
    command("approvals", "approve", pending.value.approval_id)
    with capgate.Run(resume=run.id) as resumed:
        pass
    assert [(line["id"], line["status"]) for line in resumed.inherited] == [("asked", "ok")]


def test_an_inherited_line_answers_no_new_op(org):
    with capgate.Run(detach=True) as run, pytest.raises(capgate.Pending) as pending:
        run.artifact_write("output/ask/b", "yes", id="asked")
    with capgate.Run(resume=run.id, continuous=True) as resumed, ThreadPoolExecutor() as pool:
        listing = pool.submit(resumed.submit, {"op": "artifact_list", "id": "new"})
        command("approvals", "approve", pending.value.approval_id)
        assert listing.result()["id"] == "new"
    assert [line["id"] for line in resumed.inherited] == ["asked"]


def test_an_integer_too_long_for_int_keeps_its_digits():
    digits = "7" * 5000
    runner = capgate.runner.Runner(["/bin/sh", "-c", f"read op; echo '{{\"n\":{digits}}}'"], float)
    assert runner.ask({})["n"] == Decimal(digits)
    runner.close(cancel=False)


def test_vendor_calls_keep_the_digits_of_amounts(empty_org, mock, tmp_path):
    url = mock("nango", "key")
    headers = {"Provider-Config-Key": "quickbooks", "Connection-Id": "acme-books"}
    profile = {
        "name": "books",
        "profile": {
            "baseUrl": f"{url}/proxy/v3/company/9341452148978632",
            "methods": ["POST"],
            "headers": {**headers, "Nango-Proxy-Accept": "application/json"},
        },
        "auth": {"type": "bearer", "secret": "nango"},
        "allowPrivateAddress": True,
    }
    apply(tmp_path / "config", [profile])
    command("secret", "set", "nango", stdin="key")
    amount = Decimal("12345678901234567.10")
    lines = [
        {"Amount": amount, "JournalEntryLineDetail": {"PostingType": side}} for side in ("Debit", "Credit")
    ]
    with capgate.Run(parse_float=Decimal) as run:
        reply = run.http_request(profile="books", method="POST", path="/journalentry", body={"Line": lines})
    assert (reply.status, str(reply.body["JournalEntry"]["Line"][0]["Amount"])) == (200, str(amount))


MCP_SERVER = """
import json, sys
from words import GREETING

content = [{"type": "text", "text": GREETING}, {"type": "image", "mimeType": "image/png", "data": "AQID"}]
results = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": "greet", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": content, "structuredContent": {"prefix": sys.prefix}, "isError": True},
}
for message in map(json.loads, sys.stdin):
    known = message["method"] in results
    answer = {"result": results[message["method"]]} if known else {"error": {"code": -32601, "message": "?"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""


def test_a_server_in_a_virtual_environment_gives_its_content(org, tmp_path):
    venv, config = tmp_path.resolve() / "venv", tmp_path / "config"
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "words.py").write_text("GREETING = 'Hello.'")
    (venv / "bin/serve").write_text(f"#!{venv}/bin/python{MCP_SERVER}")
    importing = ["tool", "import", config, "--prefix", "own"]
    (report,) = command(*importing, "--host", "localhost:9", "--mcp", "--", venv / "bin/serve")
    assert report["added"] == ["own_greet"]
    assert "until you change manifest.json" in report["warnings"][0]
    server = {name: value for name, value in report["server"].items() if name != "domains"}
    (config / "servers/own.json").write_text(json.dumps(server))
    command("apply", config)
    with capgate.Run() as run:
        reply = run.tool_call("own_greet")
    assert (reply.text, reply.is_error, reply.status) == ("Hello.", True, None)
    assert reply.images == [capgate.Image("image/png", b"\x01\x02\x03")]
    assert reply.structured_content == {"prefix": str(venv)}


def test_a_runner_build_alone_is_enough(org, deployment, tmp_path, monkeypatch):
    command("runner", "build", "--minimal", "--out", tmp_path / "dist")
    (program,) = (tmp_path / "dist").iterdir()
    (tmp_path / "token").write_text(command("runner", "token", program)[0]["token"])
    build = capgate.Build(program, deployment["runnerUrl"], tmp_path / "token", deployment["caFile"])
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.delenv("CAPGATE_DIR")
    with capgate.Run(build) as run:
        run.upload("output/a", b"abc")
        assert b"".join(run.stream("output/a")) == run.artifact_read("output/a").data == b"abc"
    with pytest.raises(capgate.RunError) as raised:
        capgate.Run(build)
    assert raised.value.reason == "unauthenticated"


def test_pip_installs_it_with_its_types_and_nothing_else(tmp_path):
    pytest.importorskip("pip")
    pytest.importorskip("wheel")
    source, target = shutil.copytree(ROOT / "clients/python", tmp_path / "source"), tmp_path / "site"
    flags = ["--quiet", "--no-index", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, source], check=True)
    version = command("--version")[0]["version"]
    assert sorted(os.listdir(target)) == ["capgate", f"capgate-{version}.dist-info"]
    assert (target / "capgate/py.typed").exists()
    subprocess.run([sys.executable, "-S", "-c", "from capgate import Run"], cwd=target, check=True)
