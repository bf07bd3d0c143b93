"""A package registry on loopback: npm's API over a folder of tarballs, and a Python index with one wheel."""

import argparse
import base64
import hashlib
import io
import json
import tarfile
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mockserver import Reply, Request, Server, json_reply

WHEEL = "greeter-1.0-py3-none-any.whl"
WHEEL_FILES = {
    "greeter.py": "import sys\n\ndef main():\n    print('greetings from', sys.prefix.rpartition('/')[2])\n",
    "greeter-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n",
    "greeter-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "greeter-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreet = greeter:main\n",
    "greeter-1.0.dist-info/RECORD": "",
}


def python_index() -> dict[str, Reply]:
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in WHEEL_FILES.items():
            archive.writestr(name, text)
    page = f'<!DOCTYPE html><a href="/{WHEEL}">{WHEEL}</a>'
    return {
        "/simple/greeter/": Reply(200, page.encode(), {"Content-Type": "text/html"}),
        f"/{WHEEL}": Reply(200, wheel.getvalue()),
    }


def npm_registry(folder: Path, url: str) -> dict[str, Reply]:
    replies = {}
    versions: dict[str, dict[str, Any]] = {}
    for path in sorted(folder.glob("*.tgz")):
        with tarfile.open(path) as archive:
            top = archive.getnames()[0].partition("/")[0]
            member = archive.extractfile(f"{top}/package.json")
            assert member
            package = json.load(member)
        content = path.read_bytes()
        digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
        package["dist"] = {"tarball": f"{url}/-/{path.name}", "integrity": f"sha512-{digest}"}
        versions.setdefault(package["name"], {})[package["version"]] = package
        replies[f"/-/{path.name}"] = Reply(200, content)
    for name, known in versions.items():
        replies[f"/{name}"] = json_reply(200, {"name": name, "versions": known, "dist-tags": {}})
    return replies


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path, help="what `scripts/setup registry` fetched")
    replies = python_index()

    def answer(request: Request) -> Reply:
        return replies.get(unquote(request.path), Reply(404))

    server = Server(answer)
    url = f"http://127.0.0.1:{server.server_port}"
    replies.update(npm_registry(parser.parse_args().folder, url))
    print(url, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
