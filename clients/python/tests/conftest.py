"""One `capgate dev` for all of these tests, and an org of its own for each."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("CAPGATE_BUILD", "build")
sys.path.insert(0, str(ROOT / "clients/python"))
numbers = itertools.count()

PYTHON = "/usr/bin/python3"
MANIFEST = {
    "runnerVersion": "1.0.0",
    "environment": "development",
    "eventSchemaVersion": "v1",
    "allowedOps": [
        "artifact_read",
        "artifact_write",
        "artifact_edit",
        "artifact_list",
        "exec_argv",
        "exec_code",
        "session_step",
        "tool_call",
        "http_request",
    ],
    "allowedExecutables": [PYTHON],
    "sandboxModes": ["workspace-write"],
    "maxRuntimeMs": 600000,
    "maxOutputBytes": 65536,
}
RULES = [
    {"id": "work", "effect": "allow", "when": {"op": MANIFEST["allowedOps"]}},
    {
        "id": "ask",
        "effect": "require_approval",
        "when": {"op": ["artifact_write"], "path": ["output/ask/**"]},
    },
]


def command(*arguments, stdin=""):
    """Runs the capgate command, and returns its JSON lines."""
    ran = subprocess.run(
        ["capgate", "--json", *map(str, arguments)], input=stdin, text=True, capture_output=True
    )
    assert ran.returncode == 0, ran.stderr
    return [json.loads(line) for line in ran.stdout.splitlines()]


def eventually(condition):
    deadline = time.monotonic() + 90
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def pending_approval():
    return eventually(lambda: command("approvals", "list"))[0]["id"]


def apply(folder, tools=(), **manifest):
    (folder / "tools").mkdir(parents=True)
    names = [tool["name"] for tool in tools]
    (folder / "manifest.json").write_text(json.dumps({**MANIFEST, "allowedTools": names, **manifest}))
    (folder / "policy.json").write_text(json.dumps({"rules": RULES}))
    for tool in tools:
        (folder / f"tools/{tool['name']}.json").write_text(json.dumps(tool))
    command("apply", folder)


@pytest.fixture(scope="session", autouse=True)
def programs():
    os.environ["PATH"] = f"{BUILD / 'cmd'}:{os.environ['PATH']}"


@contextmanager
def state_folder():
    with tempfile.TemporaryDirectory(prefix="capgate-python-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder) / "state"


@contextmanager
def running_dev():
    """The deployment in CAPGATE_DIR is up for this long."""
    argv = ["capgate", "dev", "--postgres-setting=fsync=off"]  # so that no deadline depends on a busy disk
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as dev:
        try:
            assert any(line.startswith("ready") for line in dev.stdout)
            yield
        finally:
            dev.terminate()
            dev.communicate()


@pytest.fixture(scope="session")
def deployment(programs):
    """Its context.json, with full paths."""
    with state_folder() as state:
        os.environ["CAPGATE_DIR"] = str(state)
        with running_dev():
            context = json.loads((state / "context.json").read_text())
            yield {name: state / value if name.endswith("File") else value for name, value in context.items()}


@pytest.fixture
def empty_org(deployment, monkeypatch):
    name = f"org-{next(numbers)}"
    monkeypatch.setenv("CAPGATE_ORG", name)
    return name


@pytest.fixture
def org(empty_org, tmp_path):
    apply(tmp_path / "config")
    return empty_org


@pytest.fixture
def mock():
    """Starts tests/mocks/NAME.py, which accepts that secret, and gives its URL."""
    started = []

    def start(name, secret):
        argv = [sys.executable, "-B", ROOT / f"tests/mocks/{name}.py", secret]
        started.append(subprocess.Popen(argv, stdout=subprocess.PIPE, text=True))
        return started[-1].stdout.readline().strip()

    yield start
    for process in started:
        process.terminate()
        process.communicate()
