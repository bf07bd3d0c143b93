"""Interrupts the copying of a shared folder at seeded points, and checks that nothing is lost.

Usage: unshare --user --map-root-user --mount crash.py CAPGATE SCRATCH FIRST_SEED ROUNDS

The server is stepped from one system call to the next with ptrace. At the chosen one it is killed, or its
disk fills up, or the person writes to a file. Every line of every file is unique, so a lost one can be told.
"""

import ctypes
import glob
import json
import os
import random
import select
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

PTRACE_DETACH, PTRACE_SYSCALL, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 24, 0x4206, 0x4207
PTRACE_O_TRACESYSGOOD = 1
NAMES = [folder + name for folder in ("", "d/", "e/", "d/f/") for name in ("a", "b", "c", "a-wal")]
FAULTS = ["kill", "kill", "fill", "append", "save", "create", "append+kill", "save+kill", "fill+kill"]

# It destroys only what the driver knows of, so that the person's later lines must all survive.
AGENT = """
import json, os, shutil, sys
steps, known, report = json.loads(sys.argv[1])
os.chdir('output'); written = []
def holds_only_known(path):
    files = [d + '/' + n for d, _, names in os.walk(path) for n in names] if os.path.isdir(path) else [path]
    return all(set(open(f).read().split()) <= set(known) for f in files if os.path.exists(f))
def clear(path):
    assert holds_only_known(path)
    if os.path.isdir(path): shutil.rmtree(path)
    elif os.path.exists(path): os.remove(path)
for action, path, other in steps:
    try:
        if action in ('remove', 'replace'): clear(path)
        folder = os.path.dirname(other if action == 'move' else path)
        if action != 'remove' and folder: os.makedirs(folder, exist_ok=True)
        if action == 'move' and not os.path.lexists(other): os.rename(path, other)
        if action in ('append', 'replace'):
            with open(path, 'a') as file: file.write(other + '\\n')
            written.append(other)
    except (OSError, AssertionError): pass
open('../logs/' + report, 'w').write(json.dumps(written))
"""
SURVEY = """
import json, os, sys
report = 'logs/' + sys.argv[1]
tree = {os.path.join(d, n)[7:]: open(os.path.join(d, n)).read() for d, _, f in os.walk('output') for n in f}
print(json.dumps([tree, json.load(open(report)) if os.path.exists(report) else []]))
"""

libc = ctypes.CDLL(None, use_errno=True)
libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


def ptrace(request: int, pid: int, data: int = 0) -> None:
    if libc.ptrace(request, pid, None, data) < 0:
        raise OSError(ctypes.get_errno(), "ptrace")


class Server:
    def __init__(self, capgate: str, disk: Path) -> None:
        flags = [f"--workdir={disk}/shared", f"--history-dir={disk}/history", "--answer-within=10m"]
        self.process = subprocess.Popen(
            [capgate, "mcp", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout

    def send(self, code: str, argument: str) -> None:
        call = {"name": "exec_argv", "arguments": {"argv": ["/usr/bin/python3", "-Sc", code, argument]}}
        self.input.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()
        )
        self.input.write(b"\n")
        self.input.flush()

    def result(self) -> Any:
        return json.loads(self.output.readline())["result"]["structuredContent"]

    def step(self) -> bool:
        """Lets it reach its next system call's start or end. False once it has answered."""
        passed = 0
        while True:
            ptrace(PTRACE_SYSCALL, self.process.pid, passed)
            status = os.waitpid(self.process.pid, 0)[1]
            assert os.WIFSTOPPED(status), f"the server ended: {status}"
            if os.WSTOPSIG(status) & ~0x80 == signal.SIGTRAP:
                return not select.select([self.output], [], [], 0)[0]
            passed = os.WSTOPSIG(status)

    def hold(self) -> None:
        ptrace(PTRACE_SEIZE, self.process.pid, PTRACE_O_TRACESYSGOOD)
        ptrace(PTRACE_INTERRUPT, self.process.pid)
        os.waitpid(self.process.pid, 0)


def files_of(folder: str | Path) -> dict[str, int]:
    """The inode of each file, by its whole path."""
    files = {}
    for entry in os.scandir(folder):
        files.update(files_of(entry.path) if entry.is_dir() else {entry.path: entry.inode()})
    return files


def tree_of(folder: Path) -> dict[str, str]:
    return {os.path.relpath(path, folder): Path(path).read_text() for path in files_of(folder)}


def lines_with_a_name(folder: Path, read: dict[int, str]) -> set[str]:
    """Reads each file once, since opening one that is under a lease would break the lease."""
    named = {path: inode for path, inode in files_of(folder).items() if ".capgate-draft" not in path}
    read.update({inode: Path(path).read_text() for path, inode in named.items() if inode not in read})
    return {line for inode in named.values() for line in read[inode].split()}


def visible_lines(tree: dict[str, str]) -> set[str]:
    return {line for path, text in tree.items() if ".capgate-draft" not in path for line in text.split()}


def steps_of(r: random.Random, seed: int, tree: dict[str, str]) -> list[list[str]]:
    steps = []
    for i in range(r.randint(2, 6)):
        old, line = r.choice(sorted(tree)), f"agent-{seed}-{i}"
        steps += r.choice(
            [
                [["append", r.choice(NAMES), line]],
                [["append", old, line]],
                [["replace", old, line]],
                [["replace", r.choice(["d", "e", "d/f"]), line]],
                [["remove", old, ""], ["append", old + "/a", line]],
                [["remove", old, ""]],
                [["move", old, r.choice(NAMES) + str(seed)]],
                [["move", r.choice("de"), f"moved{seed}"]],
                [["move", "b", f"b{seed}"], ["move", "c", "b"], ["append", "c", line]],
            ]
        )
    return steps


def doomed_by(steps: list[list[str]], tree: dict[str, str], scratch: Path) -> tuple[set[str], list[str]]:
    """Runs the steps on a plain folder. Gives the lines that they destroy, and the paths that they touch."""
    for path, text in tree.items():
        (scratch / "output" / path).write_text(text)
    (scratch / "logs").mkdir()
    argument = json.dumps([steps, sorted(visible_lines(tree)), "report"])
    subprocess.run([sys.executable, "-Sc", AGENT, argument], cwd=scratch, check=True)
    after = tree_of(scratch / "output")
    touched = sorted(path for path in {*tree, *after} if tree.get(path) != after.get(path))
    return visible_lines(tree) - visible_lines(after), touched or sorted(tree)


def person_writes(how: str, path: Path, line: str, written: set[str], replaced: set[str]) -> None:
    with suppress(FileExistsError, FileNotFoundError, IsADirectoryError, NotADirectoryError):
        if how == "save":
            old = path.read_text()
            saved = path.parents[0] / "saving.key"  # a name that is not shared
            saved.write_text(old + line + "\n")
            try:
                replaced.update(set(path.read_text().split()) - set(old.split()))  # the person's own doing
                saved.replace(path)
            finally:
                saved.unlink(missing_ok=True)
        else:
            with open(path, "a" if how == "append" else "x") as file:
                file.write(line + "\n")
        written.add(line)


def fill(disk: Path, room: int) -> None:
    free = os.statvfs(disk)
    with open(disk / "filler", "wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, max(1, (free.f_bavail - room) * free.f_frsize))


def play(seed: int, capgate: str, disk: Path, scratch: Path, server: Server, tally: Counter[str]) -> Server:
    r, folder = random.Random(seed), disk / "shared"
    for i, name in enumerate(r.sample(NAMES, 5)):
        with suppress(OSError):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with open(folder / name, "a") as file:
                file.write(f"person-{seed}-{i}\n")
    before = tree_of(folder)
    steps = steps_of(r, seed, before)
    for parent, _, _ in os.walk(folder):  # empty ones too, since they decide which steps succeed
        (scratch / str(seed) / "output" / Path(parent).relative_to(folder)).mkdir(parents=True)
    doomed, touched = doomed_by(steps, before, scratch / str(seed))
    kept = visible_lines(before) - doomed
    # What moves to where a file gives way to a folder, or the reverse, waits under its hidden name meanwhile.
    kinds_swap = any(one.startswith(other + "/") for one in touched for other in touched)
    kinds_swap |= any((folder / path).is_dir() for path in touched)
    faults = FAULTS[seed % len(FAULTS)].split("+")
    # Most of the calls that matter come after the journal is written, and are few.
    anchor = r.choice(["request", "draft", "journal", "journal", "journal"])
    wait = r.randrange({"request": 400, "draft": 300, "journal": 40 * len(touched)}[anchor])
    if faults[0] == "fill":
        anchor, wait = r.choice([("draft", 0), ("draft", wait), (anchor, wait)])
    context = f"seed {seed}: {faults} {wait} calls after the {anchor}; {steps}"

    journal = Path(glob.glob(f"{disk}/history/*/lock")[0]).with_name("journal")
    read: dict[int, str] = {}
    lines_with_a_name(folder, read)

    server.hold()
    server.send(AGENT, json.dumps([steps, sorted(doomed), str(seed)]))
    written: set[str] = set()
    replaced: set[str] = set()
    person, begun, killed = None, anchor == "request", False
    while faults and server.step():
        journaled = journal.exists()
        if journaled and not person and not kinds_swap:
            assert kept <= lines_with_a_name(folder, read), f"a line had no name; {context}; {before}"
        begun = begun or journaled or (anchor == "draft" and ".capgate-draft" in str(files_of(folder)))
        wait -= begun
        if wait >= 0:
            continue
        fault, wait = faults.pop(0), r.randrange(60)
        tally[fault + (" in a journal" if journaled else "")] += 1
        if fault == "kill":
            server.process.kill()
            killed = server.process.wait() is not None
        elif fault == "fill":
            fill(disk, r.randrange(4))
        else:
            arguments = (fault, folder / r.choice(touched), f"person-{seed}-late", written, replaced)
            person = threading.Thread(target=person_writes, args=arguments)
            person.start()
            person.join(0.05)  # a lease may hold it up until the server goes on
    if not killed:
        ptrace(PTRACE_DETACH, server.process.pid)
        server.result()
    if person:
        person.join()
    (disk / "filler").unlink(missing_ok=True)
    if killed or r.random() < 0.2:
        server.input.close()
        server.process.wait()
        server = Server(capgate, disk)

    server.send(SURVEY, str(seed))
    result = server.result()
    assert result["status"] == "ok", f"{result}; {context}"
    workspace, agents = json.loads(result["result"]["stdout"])
    after = tree_of(folder)
    final = visible_lines(tree_of(scratch / str(seed) / "output"))
    lost = (kept | written | (set(agents) & final)) - visible_lines(after) - replaced
    assert not lost, f"{lost} lost; {context}; {after}"
    copies = {path for path in after if ".capgate-conflict-" in path}
    tally["conflict copies"] += len(copies)
    assert workspace == {
        p: text for p, text in after.items() if p not in copies
    }, f"{context}; {workspace}; {after}"
    assert not journal.exists(), context
    for path in sorted(after):
        if path in copies or (len(after) > 12 and r.random() < 0.5):
            (folder / path).unlink()
    return server


def main() -> None:
    capgate, scratch, first, rounds = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
    disk = scratch / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "disk", disk], check=True)
    (disk / "shared").mkdir()
    server = Server(capgate, disk)
    server.send("pass", "")
    server.result()
    tally: Counter[str] = Counter()
    for seed in range(first, first + rounds):
        server = play(seed, capgate, disk, scratch, server, tally)
    server.input.close()
    server.process.wait()
    print(json.dumps(tally))


main()
