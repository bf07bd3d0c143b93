"""Random file operations, which disk.c makes both in a workspace and in a plain folder.

    disk.py play SEED ROOT...   changes each tree, and prints what every step came to
    disk.py look ROOT...        prints each tree

With --tame it makes only what may be copied to a person's folder: no link that leads nowhere, and no
wider permission. With --shared it also makes nothing private, since whatever replaced that would stay private
in a shared folder, and it prints no times of folders and links, which a shared folder does not follow.
"""

import hashlib
import os
import random
import shutil
import stat
import sys
from collections.abc import Iterator

NAMES = ["a", "b", "c", "a.b", "-é 報告 🐢", "line\nbreak\\'\"*", ".capgate-folder", "n" * 200]
RECENT_NS = 1_700_000_000 * 10**9


def paths_in(folder: str) -> Iterator[str]:
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        yield path
        if stat.S_ISDIR(os.lstat(path).st_mode):
            yield from paths_in(path)


class Player:
    """Owners keep their own permissions, so that root and other users get the same results."""

    def __init__(self, root: str, seed: str, tame: bool, shared: bool) -> None:
        self.root, self.seed, self.dice, self.tame = root, seed, random.Random(seed), tame
        self.modes = [0o755] if shared else [0o600, 0o640, 0o700, 0o755, 0o777]

    def new_path(self) -> str:
        names = self.dice.choices(NAMES, [6, 6, 6, 2, 1, 1, 1, 1], k=self.dice.choice([1, 1, 2, 2, 3]))
        return os.path.join(self.root, *names)

    def old_path(self) -> str:
        return self.dice.choice(list(paths_in(self.root)) or [self.new_path()])

    def create(self) -> None:
        path = self.new_path()
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(self.dice.randbytes(self.dice.choice([0, 9, 9, 9, 5000, 300_000])))

    def append(self) -> None:
        with open(self.old_path(), "ab") as file:
            file.write(self.dice.randbytes(7))

    def truncate(self) -> None:
        path = self.old_path()
        os.truncate(path, self.dice.choice([0, 3, 70_000]))
        os.utime(path)  # file systems differ on whether a truncation to the same size does this

    def mkdir(self) -> None:
        os.makedirs(self.new_path())

    def rename(self) -> None:
        os.rename(self.old_path(), self.dice.choice([self.new_path, self.new_path, self.old_path])())

    def link(self) -> None:
        targets = ["a", "b", "./c", "b/c"] + ([] if self.tame else ["/proc/none/x", "é\n"])
        os.symlink(self.dice.choice(targets), self.new_path())

    def chmod(self) -> None:
        path = self.old_path()
        mode = os.stat(path).st_mode
        bits = self.dice.choice(self.modes)
        allowed = mode | (mode & 0o444) >> 2  # whoever may read it may run it
        os.chmod(path, (bits & allowed if self.tame else bits) | (0o700 if stat.S_ISDIR(mode) else 0))

    def date(self, path: str | None = None) -> None:
        dice = random.Random(self.seed + path.removeprefix(self.root)) if path else self.dice
        ns = dice.randrange(-(10**17), RECENT_NS)
        os.utime(path or self.old_path(), ns=(ns, ns), follow_symlinks=False)

    def remove(self) -> None:
        path = self.old_path()
        if stat.S_ISDIR(os.lstat(path).st_mode):
            shutil.rmtree(path)
        else:
            os.remove(path)

    def play(self) -> list[str]:
        """Gives a seeded time to whatever it touched, so trees agree only if the same was touched."""
        steps = [self.create] * 4 + [self.rename] * 3 + [self.append, self.truncate, self.mkdir]
        steps += [self.link, self.link, self.chmod, self.date, self.remove]
        outcomes = []
        for step in self.dice.choices(steps, k=self.dice.choice([1, 4, 20])):
            try:
                step()
                outcomes.append(step.__name__)
            except OSError as error:
                outcomes.append(f"{step.__name__}:{error.errno}")
        if self.tame:
            for path in [path for path in paths_in(self.root) if not os.path.exists(path)]:
                os.remove(path)
        for path in paths_in(self.root):
            if os.lstat(path).st_mtime_ns > RECENT_NS:
                self.date(path)
        return outcomes


def describe(path: str, shared: bool) -> tuple[object, ...]:
    status = os.lstat(path)
    content = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
    if stat.S_ISREG(status.st_mode):
        with open(path, "rb") as file:
            content = hashlib.sha256(file.read()).hexdigest()[:12]
    return (
        stat.filemode(status.st_mode),
        (stat.S_ISREG(status.st_mode) or not shared) and status.st_mtime_ns,
        content,
    )


def main(command: str, *arguments: str) -> None:
    os.umask(0o022)
    words = [word for word in arguments if word not in ("--tame", "--shared")]
    shared = "--shared" in arguments
    seed = words.pop(0) if command == "play" else None
    for number, root in enumerate(words):
        if seed:
            print(*Player(root, f"{seed}/{number}", shared or "--tame" in arguments, shared).play())
        for path in paths_in(root):
            print(
                number,
                ascii(os.path.relpath(path, root).replace(NAMES[-1], "LONG")),
                *map(ascii, describe(path, shared)),
            )


main(*sys.argv[1:])
