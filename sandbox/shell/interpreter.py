"""The Python side of exec_code. The shell gives this file to the interpreter as its standard input.

Descriptor 4 carries one line of JSON each way for each step: {code, outputMax, imagesMax, imageBytesMax},
and then {value, error, images}. Output goes to descriptors 1 and 2, like any program's. SIGINT interrupts
a step, and does nothing between steps.

The agent's code runs in this process and can change all of it, so no limit depends on this file:
lib/wire/code_answer.c checks each answer. It needs Python 3.8 and the standard library.
"""

# flake8: noqa: E402
from __future__ import annotations

import sys

# A file of the workspace must not stand in for what is imported here. main() puts the folder back.
sys.path[:] = [folder for folder in sys.path if folder]

import ast
import binascii
import builtins
import contextlib
import importlib.machinery
import io
import json
import linecache
import os
import re
import signal
import site
import textwrap
import traceback
import types
from typing import Any, Callable

CHANNEL_FD = 4
PIXELS_MAX = 2000  # on the longer side of what is drawn here; models shrink larger pictures
PHOTO_PNG_BYTES_MAX = 512 * 1024  # past which a PIL image is sent as JPEG
# Where a cut leaves no half of an address or a card's number, which redactPatterns would miss.
WORD_END = re.compile(rb"[^\w.%+'@ \x80-\xff-]|(?<=[a-z]) ")
WORD_BYTES_MAX = 400
NO_MAGICS = (
    "This is plain Python, without IPython's % and ! lines. Charts need no set-up. Run programs with "
    "subprocess. Run pip with exec_argv, a network and no sessionId; what it installs can be imported here.\n"
)
CO_COROUTINE = 0x80
DRIVER_FILE = sys._getframe().f_code.co_filename
IMAGE_TYPES = {"_repr_png_": ("image/png", b"\x89PNG\r\n"), "_repr_jpeg_": ("image/jpeg", b"\xff\xd8\xff")}


def notice(text: str) -> None:
    flush()
    with contextlib.suppress(OSError):
        os.write(2, f"capgate: {text}\n".encode(errors="backslashreplace"))


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):
            if stream:
                stream.flush()


def word_ends(data: bytes, start: int) -> list[int]:
    return [end.start() for end in WORD_END.finditer(data, max(start, 0), start + WORD_BYTES_MAX)]


def shorten(text: str, most: int) -> str:
    """At most `most` bytes: all of the text, or its start and its end."""
    data = text.encode(errors="backslashreplace")
    if len(data) > most:
        gap = f"\n[... {len(data)} bytes in all; the middle is left out ...]\n".encode()
        half = (most - len(gap)) // 2
        head = max(word_ends(data, (half if half > 0 else most) - WORD_BYTES_MAX), default=None)
        if half > 0:
            tail = min(word_ends(data, len(data) - half), default=len(data) - half)
            data = data[: head or half] + gap + data[tail:]
        else:
            data = data[: head or most]
    return data.decode(errors="ignore")


def saved(save: Callable[..., object], **options: object) -> bytes:
    file = io.BytesIO()
    save(file, **options)
    return file.getvalue()


def draw_figure(figure: Any) -> bytes:
    dpi = min(figure.dpi, PIXELS_MAX / max(figure.get_size_inches()))
    png = saved(figure.savefig, format="png", dpi=dpi, bbox_inches="tight")
    side = max(int.from_bytes(png[at : at + 4], "big") for at in (16, 20))
    if side > 2 * PIXELS_MAX:  # a label lies far outside the figure, and would dwarf it
        return saved(figure.savefig, format="png", dpi=dpi, bbox_inches=figure.bbox_inches)
    if side > PIXELS_MAX:
        return saved(figure.savefig, format="png", dpi=0.98 * dpi * PIXELS_MAX / side, bbox_inches="tight")
    return png


def draw_pil_image(image: Any) -> tuple[str, bytes]:
    """Its own PNG would be too large for a photograph, and fails for CMYK."""
    if image.mode[0] in "IF":  # more than 8 bits of grey
        image = image.convert("F")
        low, high = image.getextrema()
        scale = 255 / ((high - low) or 1)
        image = image.point(lambda grey: grey * scale + -low * scale)
    image = image.convert("RGBA")
    image.thumbnail((PIXELS_MAX, PIXELS_MAX))
    png = saved(image.save, format="png", compress_level=3)
    if len(png) <= PHOTO_PNG_BYTES_MAX:
        return "image/png", png
    flat = sys.modules["PIL.Image"].new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    return "image/jpeg", saved(flat.save, format="jpeg", quality=85)


def own_picture(value: object) -> tuple[str, bytes] | None:
    for method, (mime_type, magic) in IMAGE_TYPES.items():
        data = getattr(value, method)() if hasattr(type(value), method) else None
        data = data[0] if isinstance(data, tuple) else data  # with its metadata
        data = binascii.a2b_base64(data) if isinstance(data, str) else data
        if isinstance(data, bytes) and data.startswith(magic):
            return mime_type, data
    return None


def is_instance(value: object, module: str, name: str) -> bool:
    """Without importing the module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def as_text(value: Any) -> str:
    """A model can read markup, so that stands in for a repr that says nothing."""
    text = repr(value)
    if text == object.__repr__(value) or text.startswith("<IPython.core.display."):
        for method in ("_repr_markdown_", "_repr_latex_", "_repr_html_"):
            with contextlib.suppress(Exception):
                markup = getattr(value, method)()
                if isinstance(markup, str):
                    return markup
    return text


class Images:
    """The pictures of one step."""

    def __init__(self) -> None:
        self.reset(0, 0)

    def reset(self, count_max: int, bytes_max: int) -> None:
        self.kept: list[dict[str, str]] = []
        self.count_left, self.bytes_left, self.left_out = count_max, bytes_max, 0

    def add(self, mime_type: str, data: bytes) -> None:
        if self.count_left == 0 or len(data) > self.bytes_left:
            self.left_out += 1
            return
        self.count_left -= 1
        self.bytes_left -= len(data)
        self.kept.append({"mimeType": mime_type, "data": binascii.b2a_base64(data, newline=False).decode()})

    def add_figure(self, figure: Any) -> None:
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(figure)
        self.add("image/png", draw_figure(figure) if self.count_left > 0 else b"")

    def add_open_figures(self) -> None:
        """Also stands in for pyplot.show(). As in a notebook, a figure is closed once it is shown."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        if not pyplot:
            return
        try:
            for figure in [pyplot.figure(number) for number in pyplot.get_fignums()]:
                if figure.axes or figure.images or figure.texts or figure.lines or figure.patches:
                    self.add_figure(figure)
        finally:
            pyplot.close("all")

    def add_picture_of(self, value: object) -> bool:
        """False if the value has none."""
        if is_instance(value, "matplotlib.figure", "Figure"):
            self.add_figure(value)
            return True
        try:
            picture = (
                draw_pil_image(value) if is_instance(value, "PIL.Image", "Image") else own_picture(value)
            )
        except Exception as error:
            notice(f"the picture of a {type(value).__name__} could not be made: {error!r}")
            return False
        if picture:
            self.add(*picture)
        return picture is not None

    def display(self, *values: object, **_: object) -> None:
        """A notebook's display()."""
        for value in values:
            if not self.add_picture_of(value):
                print(as_text(value))


class AfterImport:
    """An import hook that adjusts a module once it has loaded. A variable would reach child processes too."""

    def __init__(self, adjustments: dict[str, Callable[[Any], object]]) -> None:
        self.adjustments = adjustments

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = name in self.adjustments and importlib.machinery.PathFinder.find_spec(name, path, target)
        if not spec or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        load = spec.loader.exec_module

        def load_and_adjust(module: types.ModuleType) -> None:
            load(module)
            self.adjustments[name](module)

        setattr(spec.loader, "exec_module", load_and_adjust)
        return spec


def show_tables_as_a_notebook_does(pandas: Any) -> None:
    """Left alone, pandas hides the columns that do not fit a terminal."""
    with contextlib.suppress(AttributeError):
        pandas.set_option("display.max_columns", 20, "display.width", 200)


def fork_by_default(multiprocessing: Any) -> None:
    """Python 3.14's default starts workers that lack the code's functions, and a pool then waits for ever."""
    with contextlib.suppress(AttributeError):
        multiprocessing.context._default_context._default_context = multiprocessing.get_context("fork")


def notice_new_modules() -> None:
    """Other steps may have written some, or had pip make the user's site folder."""
    importlib.invalidate_caches()
    folder = site.USER_SITE
    if site.ENABLE_USER_SITE and folder and folder not in sys.path and os.path.isdir(folder):
        system = [i for i, path in enumerate(sys.path) if path in site.getsitepackages()]
        sys.path.insert(min(system, default=len(sys.path)), folder)
        site.addsitedir(folder)


def open_streams() -> None:
    """-u has made C's streams unbuffered. Python's own write whole lines, which takes fewer calls."""
    for name, fd in (("stdout", 1), ("stderr", 2)):
        stream = open(fd, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def reopen_closed_streams() -> None:
    """Wrapping sys.stdout.buffer twice closes it, and print() would fail in every later step."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        if sys.stdout.closed or sys.stderr.closed:
            open_streams()


def interrupt(*_: object) -> None:
    """Python's own handler raises no instance, and pandas then reports a fault of the file that it was reading."""
    raise KeyboardInterrupt()


def ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # children would inherit SIG_IGN


def hide_own_frames(report: traceback.TracebackException) -> None:
    pending = [report]
    while pending:
        report = pending.pop()
        files = [frame.filename for frame in report.stack]
        first = next((i for i, file in enumerate(files) if file.startswith("<step ")), 0)
        report.stack[:] = [
            frame
            for frame in report.stack[first:]
            if not frame.filename.startswith((DRIVER_FILE, "<frozen importlib"))
        ]
        related = [report.__cause__, report.__context__, *(getattr(report, "exceptions", None) or ())]
        pending.extend(other for other in related if other)


def explain(error: BaseException) -> tuple[str, str]:
    """Its message and its traceback. A class with faults of its own must not cost the interpreter."""
    try:
        report = traceback.TracebackException.from_exception(error)
        hide_own_frames(report)
        text = "".join(report.format())
        if isinstance(error, SyntaxError) and (error.text or "").lstrip().startswith(("%", "!")):
            text += NO_MAGICS
        return str(report), text
    except Exception:
        message = "<its message could not be made>"
        with contextlib.suppress(Exception):
            message = str(error)
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != DRIVER_FILE
        ]
        return message, "".join(traceback.format_list(frames)) + f"{type(error).__name__}: {message}\n"


def describe(error: BaseException, most: int) -> dict[str, str] | None:
    if isinstance(error, SystemExit) and isinstance(error.code, (int, type(None))) and not error.code:
        return None
    parts = zip(("name", "message", "traceback"), (type(error).__name__, *explain(error)))
    return {name: shorten(part, most) for name, part in parts}


class Interpreter:
    def __init__(self) -> None:
        self.module = types.ModuleType("__main__")
        self.images = Images()
        self.steps = 0
        self.loop: Any = None

    def wait_for(self, coroutine: Any) -> object:
        """One loop serves every step, so that a connection made in one can be awaited in the next."""
        import asyncio

        if not self.loop or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            if task.cancel():  # it was interrupted, and must not go on in a later step
                self.loop.run_until_complete(asyncio.wait([task]))
            if not task.cancelled():
                task.exception()  # or asyncio would report it again later

    def evaluate(self, code: str) -> object:
        """Runs the code, and returns the value of its last expression unless a semicolon follows that."""
        code = code.lstrip("\ufeff")
        if code.lstrip("\r\n").startswith((" ", "\t")):  # as in a block of the caller's own source
            code = textwrap.dedent(code)
        self.steps += 1
        file = f"<step {self.steps}>"
        lines = io.StringIO(code, newline=None).readlines()
        linecache.cache[file] = (len(code), None, [line.rstrip("\n") + "\n" for line in lines], file)
        notice_new_modules()
        reopen_closed_streams()

        def build(source: Any, mode: str, flags: int = 0) -> Any:
            return compile(source, file, mode, flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)

        tree = build(code, "exec", ast.PyCF_ONLY_AST)
        last = tree.body[-1] if tree.body else None
        shown = []
        if isinstance(last, ast.Expr):
            after = lines[(last.end_lineno or 0) - 1].encode()[last.end_col_offset :]
            if not after.lstrip().startswith(b";"):
                shown.append(build(ast.Expression(tree.body.pop().value), "eval"))
        value = None
        for part in [build(tree, "exec"), *shown]:
            value = eval(part, self.module.__dict__)
            if part.co_flags & CO_COROUTINE:
                value = self.wait_for(value)
        return value

    def step(self, request: dict[str, Any]) -> dict[str, object]:
        most = request["outputMax"]
        self.images.reset(request["imagesMax"], request["imageBytesMax"])
        answer: dict[str, object] = {}

        def run() -> None:
            value = self.evaluate(request["code"])
            if value is not None:
                builtins._ = value  # type: ignore[attr-defined]
                answer["value"] = shorten(as_text(value), most)
                self.images.add_picture_of(value)

        pid = os.getpid()
        for action in (run, self.images.add_open_figures):
            try:
                try:
                    signal.signal(signal.SIGINT, interrupt)
                    action()
                finally:
                    ignore_interrupts()
            except BaseException as error:
                ignore_interrupts()  # the interrupt may have come just before the call above
                if os.getpid() != pid:
                    end_child(error)
                described = describe(error, most)
                if described:
                    answer.setdefault("error", described)
            if os.getpid() != pid:
                end_child(SystemExit())
        if self.images.left_out:
            notice(
                f"{self.images.left_out} of the images were left out: a step returns at most "
                f"{request['imagesMax']}, of {request['imageBytesMax']} bytes together. Save others in output/."
            )
        flush()
        return {**answer, "images": self.images.kept}


def end_child(error: BaseException) -> None:
    """A child of os.fork() that comes to the end of the code ends as it would in a script."""
    code = error.code if isinstance(error, SystemExit) else 1
    described = None if isinstance(error, SystemExit) else describe(error, sys.maxsize)
    if described:
        sys.stderr.write(described["traceback"])
    flush()
    os._exit(code if isinstance(code, int) else int(code is not None))


def main() -> None:
    ignore_interrupts()
    channel = os.dup(CHANNEL_FD)  # which no child inherits
    os.close(CHANNEL_FD)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    open_streams()

    interpreter = Interpreter()
    images = interpreter.images
    builtins.display = images.display  # type: ignore[attr-defined]
    builtins.exit = builtins.quit = sys.exit  # type: ignore[assignment]  # the usual two close stdin
    adjustments: dict[str, Callable[[Any], object]] = {
        "IPython.display": lambda module: setattr(module, "display", images.display),
        "PIL.Image": lambda module: setattr(
            module.Image, "show", lambda image, *_, **__: images.display(image)
        ),
        "matplotlib.pyplot": lambda pyplot: setattr(
            pyplot, "show", lambda *_, **__: images.add_open_figures()
        ),
        "multiprocessing": fork_by_default,
        "pandas": show_tables_as_a_notebook_does,
    }
    sys.meta_path.insert(0, AfterImport(adjustments))
    sys.modules["_capgate_driver"] = sys.modules["__main__"]
    # Where pickle and multiprocessing look for the code's classes.
    sys.modules["__main__"] = interpreter.module
    sys.path.insert(0, "")

    with open(channel, "rb") as requests, open(channel, "wb", closefd=False) as answers:
        for line in requests:
            answers.write(json.dumps(interpreter.step(json.loads(line)), ensure_ascii=False).encode() + b"\n")
            answers.flush()


main()
