import json
import os
import shutil
import subprocess
import sys
import urllib.request

import pytest
from conftest import PYTHON, ROOT, command, pending_approval

EXAMPLES = ROOT / "examples"


def set_up(name, org, vendor, stand_in, tmp_path, monkeypatch):
    """Applies the example's config, with its tools aimed at the stand-in."""
    monkeypatch.setenv("CAPGATE_ORG", org)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "clients/python"))
    config = shutil.copytree(EXAMPLES / name / "config", tmp_path / "config")
    for file in (config / "tools").iterdir():
        tool = json.loads(file.read_text().replace(vendor, stand_in))
        file.write_text(json.dumps({**tool, "allowPrivateAddress": True}))
    command("apply", config)
    return [sys.executable, "-B", EXAMPLES / name / "agent.py"]


def test_bookkeeping_posts_only_what_a_person_approved_and_only_once(deployment, mock, tmp_path, monkeypatch):
    url = mock("nango", "key")
    agent = set_up("bookkeeping", "books", "https://api.nango.dev", url, tmp_path, monkeypatch)
    command("secret", "set", "nango", stdin="key")

    def posts():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/_requests") as reply:
            return [request for request in json.load(reply) if request["method"] == "POST"]

    def attempt(verdict):
        argv = [*agent, "--debit", "7", "--credit", "35", "--date", "2027-01-31"]
        with subprocess.Popen(
            argv, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as running:
            try:
                command("approvals", verdict, pending_approval())
                return running.communicate(timeout=90)[0].decode()
            finally:
                running.kill()

    refused = attempt("deny")
    assert "approval_denied" in refused and "capgate approvals approve" in refused and not posts()
    for _ in range(2):
        assert "Posted 50.20 as journal entry 200." in attempt("approve")
    assert len(posts()) == 1 and '"Amount":50.20' in posts()[0]["body"]
    report = (tmp_path / "allowance.csv").read_text().splitlines()
    assert len(report) == 251 and report[1] == "1,19.99,0.40"


def test_the_identity_check_reports_the_decision_and_is_audited(deployment, mock, tmp_path, monkeypatch):
    url = mock("jumio", "client:secret")
    agent = set_up("identity-check", "onboarding", "https://", f"{url}/", tmp_path, monkeypatch)
    command("secret", "set", "jumio", stdin="client:secret")
    ids = ["11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"]
    ran = subprocess.run([*agent, *ids], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.splitlines()[-2:]) == (1, ["watchlistScreening: WARNING", "REJECTED"])
    assert len(command("audit", "find", ids[1])) == 2


@pytest.mark.parametrize("name", sorted(set(os.listdir(EXAMPLES / "mcp")) - {"claude-code-settings.json"}))
def test_mcp_settings_start_a_server_that_edits_the_folder(name, org, tmp_path):
    (folder := tmp_path / "shared").mkdir()
    (folder / "note.txt").write_text("draft")
    text = (EXAMPLES / "mcp" / name).read_text()
    text = text.replace("/path/to/folder", str(folder)).replace("${workspaceFolder}", str(folder))
    deployment = os.environ["CAPGATE_DIR"]
    text = text.replace("/path/to/deployment", deployment).replace("your-org", os.environ["CAPGATE_ORG"])
    text = text.replace("/path/to/token", f"{deployment}/admin.token")
    settings = (pytest.importorskip("tomllib") if name.endswith(".toml") else json).loads(text)
    server = next(settings[key] for key in ("mcpServers", "servers", "mcp_servers") if key in settings)[
        "capgate"
    ]
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    edit = {"argv": [PYTHON, "-c", "open('output/note.txt', 'a').write(', edited')"]}
    argv = [server["command"], *server["args"]]
    # As a client that drops variables starts it.
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env) as running:
        for method, params in [
            ("initialize", hello),
            ("tools/call", {"name": "exec_argv", "arguments": edit}),
        ]:
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(request), file=running.stdin, flush=True)
            assert not json.loads(running.stdout.readline())["result"].get("isError")
    assert (folder / "note.txt").read_text() == "draft, edited"
