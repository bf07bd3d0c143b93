import re
import signal
import subprocess

import pytest
from conftest import PYTHON, ROOT, eventually

import capgate

ECHO = "import sys\nfor line in sys.stdin: print(line.upper(), end='')\nprint('x' * 200_000); exit(3)"
STUBBORN = "import signal, time; signal.signal(15, signal.SIG_IGN); print('up'); time.sleep(600)"


def python(code):
    return [PYTHON, "-u", "-c", code]


def test_files_are_read_by_line_edited_and_listed_by_level(org):
    with capgate.Run() as run:
        run.artifact_write("output/src/a.txt", "one\ntwo\ntwo\nfour\n")
        part = run.artifact_read("output/src/a.txt", start_line=2, line_count=2)
        assert (part.text, part.total_lines, part.next_line) == ("two\ntwo\n", 4, 4)
        with pytest.raises(capgate.Denied) as ambiguous:
            run.artifact_edit("output/src/a.txt", [("one", "1"), ("two", "2")])
        assert ambiguous.value.reason == "invalid_request"
        with pytest.raises(TypeError):
            run.artifact_edit("output/src/a.txt", ("on", "of"))
        edited = run.artifact_edit(
            "output/src/a.txt", [("one", "1"), {"old": "two", "new": "2", "all": True}]
        )
        assert (edited.size, run.artifact_read(edited.path).text) == (11, "1\n2\n2\nfour\n")
        run.exec_argv(python("import os; os.symlink('src/a.txt', 'output/link')"))
        listed = run.artifact_list("output", depth=1)
        assert [(each.path, each.kind, each.target) for each in listed] == [
            ("output/link", "link", "src/a.txt"),
            ("output/src", "folder", None),
        ]
        assert all(each.modified_at for each in listed)


def test_background_processes(org):
    with capgate.Run() as run, run.session() as session:
        echo = session.start(python(ECHO))
        echo.write("hé\n")
        echo.wait_for("HÉ\n", timeout_ms=None)
        assert echo.wait(timeout_ms=1).running
        with pytest.raises(TimeoutError):
            echo.wait_for("HÉ", timeout_ms=1)
        echo.write("", close_stdin=True)
        ended = echo.wait()
        assert (ended.running, ended.exit_code, echo.stdout) == (False, 3, "HÉ\n" + "x" * 200_000 + "\n")

        with session.start(python(STUBBORN)) as stubborn:
            stubborn.wait_for("up", timeout_ms=None)
            assert [each.id for each in session.processes() if each.running] == [stubborn.id]
            stubborn.close(grace_ms=1)
        assert stubborn.exit_code == 128 + signal.SIGKILL
        with session.start(python("input()")) as waiting:
            pass
        assert waiting.exit_code == 128 + signal.SIGTERM

        with pytest.raises(EOFError, match="exited with 1.*broken"):
            session.start(python("exit('broken')")).wait_for("ready", timeout_ms=None)
        both = session.start(python("import os; os.write(1, b'one two'); os.write(2, b'three')"))
        both.wait()
        for word in ("one", "three", "two"):
            both.wait_for(word)
        with pytest.raises(EOFError):
            both.wait_for("one")
        counter = run.exec_argv(python("print(1); print(2)"), background=True)
        assert "".join(output.stdout for output in counter) == "1\n2\n"

        with session.start(python("input()")) as orphan:
            session.close()
            with pytest.raises(capgate.OpError) as closed:
                orphan.read()
        assert (closed.value.reason, orphan.running) == ("session_closed", False)


def test_code_keeps_its_variables_in_each_session(org):
    with capgate.Run() as run, run.session() as other:
        ran = run.exec_code("x = 20; print('set')")
        assert (ran.stdout, ran.value, ran.error, ran.images) == ("set\n", None, None, [])
        error = other.exec_code("x").error
        assert error.name == "NameError" and "'x'" in error.message and "Traceback" in error.traceback
        with pytest.raises(capgate.Timeout):
            run.exec_code("while True: pass", timeout_ms=300)
        assert run.session("default").exec_code("x + 1").value == "21"
        (image,) = run.exec_code("class P:\n def _repr_png_(self): return b'\\x89PNG\\r\\n\\xff'\nP()").images
        assert (image.mime_type, image.data) == ("image/png", b"\x89PNG\r\n\xff")


def test_a_run_that_ends_or_rolls_over_keeps_what_its_processes_wrote(org, tmp_path):
    def leave_writing(run, name):
        """The file is written after the last step, which only the host can see."""
        staying = f"{run.id}-{name}"
        then = f"os.execv('{PYTHON}', ['{PYTHON}', '-c', 'input()', '{staying[:-1]}' + '{staying[-1]}'])"
        run.exec_argv(
            python(f"import os, time; time.sleep(0.5); open('output/{name}', 'w').close(); {then}"),
            background=True,
        )
        eventually(lambda: subprocess.run(["pgrep", "-f", staying], capture_output=True).stdout)

    with capgate.Run(continuous=True, out=tmp_path / "out") as run:
        first = run.id
        leave_writing(run, "first")
        # An op that needs nearly a whole run's time starts a new one.
        eventually(lambda: run.exec_argv(python(""), timeout_ms=599_900) and run.id != first)
        with pytest.raises(capgate.OpError) as closed:
            run.exec_code("1")
        assert closed.value.reason == "session_closed"
        leave_writing(run, "last")
    assert sorted(each.name for each in (tmp_path / "out").iterdir()) == ["first", "last"]

    with capgate.Run(detach=True) as run:
        leave_writing(run, "detached")
    capgate.Run(resume=run.id, out=tmp_path / "resumed").close()
    assert (tmp_path / "resumed/detached").exists()


def test_the_manual_s_example(org, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/python.md").read_text()
    exec(re.search(r"## Sessions.*?```python\n(.*?)```", manual, re.S)[1], {"capgate": capgate})
    assert re.match(r'285\n200 .*"GET / HTTP', capsys.readouterr().out, re.S)
    assert (tmp_path / "squares.png").read_bytes().startswith(b"\x89PNG")
