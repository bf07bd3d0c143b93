import hashlib
import io
import os
import random
import subprocess
import tracemalloc

import pytest
from conftest import PYTHON, apply

import capgate

MIB = 1024 * 1024


def test_files_stream_both_ways_between_ops_in_little_memory(org):
    sent, received = hashlib.sha256(), hashlib.sha256()

    def pieces():
        noise = random.Random(1)
        for _ in range(24):
            piece = noise.randbytes(MIB)
            sent.update(piece)
            yield piece

    with capgate.Run() as run:
        assert run.artifact_list() == []
        tracemalloc.start()
        uploaded = run.upload("input/big", pieces())
        run.exec_argv(
            [PYTHON, "-c", "import shutil; shutil.copy('input/big', 'output/big')"], timeout_ms=90_000
        )
        for piece in run.stream("output/big"):
            received.update(piece)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert uploaded.content_hash == f"sha256:{sent.hexdigest()}" == f"sha256:{received.hexdigest()}"
    assert peak < 8 * MIB


def test_every_kind_of_source_and_target(org, tmp_path):
    local = tmp_path / "r\u00e9 port.csv"
    local.write_bytes(b"a,b\r\n")
    (tmp_path / "empty").touch()
    with capgate.Run() as run:
        for source in (local, str(local), b"a,b\r\n", io.BytesIO(b"a,b\r\n"), [b"a,", b"", b"b\r\n"]):
            run.upload("outputs/a &?#%.csv", source)
            run.download("/workspace/output/a &?#%.csv", into := io.BytesIO())
            assert into.getvalue() == b"a,b\r\n"
        assert run.upload("input/e", tmp_path / "empty").size == run.upload("input/f", b"").size == 0
        long = run.exec_argv([PYTHON, "-c", "print('x' * 99_999)"])
        assert long.stdout_truncated
        local.chmod(0o600)
        run.download(next(each for each in long.artifacts if each.kind == "stdout"), local)
    assert (local.stat().st_size, local.stat().st_mode & 0o777) == (100_000, 0o600)


def test_a_source_that_fails_leaves_nothing_and_may_itself_use_the_run(org):
    def broken():
        yield b"x" * MIB
        yield run.artifact_read("input/absent").data

    with capgate.Run() as run:
        run.upload("input/a", b"before")
        with pytest.raises(capgate.Failed):
            run.upload("input/a", broken())
    with capgate.Run(from_run=run.id) as later:
        assert later.artifact_read("input/a").data == b"before"


def test_a_refused_transfer_raises_and_spoils_no_local_file(org, tmp_path):
    (folder := tmp_path / "kept").mkdir()
    (folder / "file").write_text("mine")
    with capgate.Run() as run:
        run.upload("input/given", b"x")
        run.upload("output/ab", b"x")
        for reason, attempt in [
            ("path_outside_workspace", lambda: run.upload("../x", b"x" * (4 * MIB))),
            ("path_not_writable", lambda: run.upload("logs/x", b"x" * (4 * MIB))),
            ("path_outside_workspace", lambda: run.download("/etc/passwd", folder / "file")),
            ("path_outside_workspace", lambda: run.download("input/given", folder / "file")),
            ("not_found", lambda: run.download("output/a", folder / "file")),
        ]:
            with pytest.raises(capgate.OpError) as raised:
                attempt()
            assert raised.value.reason == reason
    assert os.listdir(folder) == ["file"] and (folder / "file").read_text() == "mine"


def test_a_stream_left_half_read_holds_up_nothing(org):
    with capgate.Run() as run:
        run.upload("output/big", b"x" * (4 * MIB))
        stream = run.stream("output/big")
        assert next(stream)
        assert len(run.artifact_list()) == 1


def test_a_stream_that_outlives_its_run_does_not_pass_for_whole(org):
    with capgate.Run() as run:
        run.upload("output/big", b"x" * (4 * MIB))
        begun, untouched = run.stream("output/big"), run.stream("output/big")
        assert next(begun)
    for stream in (begun, untouched):
        with pytest.raises(capgate.RunError):
            list(stream)


def test_op_lines_cannot_ask_for_a_transfer(org, tmp_path):
    with capgate.Run() as run:
        assert run.submit({"action": "upload", "path": "input/x"})["reason"] == "invalid_request"
        assert run.submit({"op": "upload", "args": {"path": "input/x"}})["reason"] == "unknown_op"
    refused = subprocess.run(["capgate", "run", "--transfer-fd", "1"], capture_output=True, text=True)
    assert refused.returncode == 2 and "--transfer-fd 1" in refused.stderr


def test_modes_times_links_and_folders_travel_both_ways(org, tmp_path):
    source, out = tmp_path / "source", tmp_path / "out"
    (source / "empty").mkdir(parents=True)
    (source / ".env").write_text("secret")
    (source / "link").symlink_to("private")
    (source / "private").write_text("mine")
    (source / "private").chmod(0o600)
    os.utime(source / "private", ns=(0, 7_000_000_005))
    with capgate.Run() as run:
        run.upload("output/one", source / "private")
        run.upload_folder("output/all", source)
        run.download("output/one", tmp_path / "one")
        run.download_outputs(out)
    for copy in tmp_path / "one", out / "one", out / "all/link":
        assert (copy.stat().st_mode & 0o777, copy.stat().st_mtime_ns) == (0o600, 7_000_000_005)
    assert sorted(os.listdir(out / "all")) == ["empty", "link", "private"]
    assert os.readlink(out / "all/link") == "private"


def test_files_go_to_and_from_a_vendor_under_any_name(empty_org, mock, tmp_path):
    url = mock("vendor", "key")
    profile = {"name": "api", "profile": {"baseUrl": url, "methods": ["PUT"]}, "allowPrivateAddress": True}
    fetch = {
        "name": "fetch",
        "description": "Fetches a file.",
        "effect": "read",
        "input": {"type": "object", "properties": {}},
        "request": {"method": "GET", "url": f"{url}/files/plain?size=5"},
        "reply": {"file": True},
        "allowPrivateAddress": True,
    }
    apply(
        tmp_path / "config",
        [profile, fetch],
        networkPolicy="proxy-only",
        sandboxModes=["workspace-write", "network-proxy-only"],
    )
    echo = {"profile": "api", "method": "PUT", "path": "/files/echo"}
    with capgate.Run() as run:
        for name, content in {"empty": b"", 'März "50%" {a}; b': bytes(range(256))}.items():
            run.upload(f"input/{name}", content)
            reply = run.http_request(**echo, body_file=f"input/{name}", save_as=f"output/{name}")
            assert (reply.path, reply.body, reply.file.size) == (f"output/{name}", None, len(content))
            assert b"".join(run.stream(reply.path)) == content
        again = run.http_request(**echo, body_file=reply.file)
        assert (again.path, b"".join(run.stream(again.file))) == (None, content)
        code = (
            "import os, urllib.request as u;"
            "r = u.urlopen(os.environ['CAPGATE_URL'] + '/tools/fetch', b'{}');"
            "print(r.headers['Content-Type'], len(r.read()))"
        )
        assert run.exec_argv([PYTHON, "-c", code], network="proxy-only").stdout == "application/pdf 5\n"
