"""The installed package, in an environment with nothing else in it."""

import inspect
import re
import signal
import subprocess
import sys

import pytest
from tables import TIMEOUT_SECONDS, VENV, command, small_files

import hoodoo
import hoodoo.spark

WITHOUT_PYARROW = """
import importlib.util, hoodoo
assert importlib.util.find_spec("pyarrow") is None
open("in.csv", "w").write("id,name\\n1,a\\n2,b\\n")
hoodoo.write("first", "in.csv", key="id")
hoodoo.write("second", hoodoo.Table("first").read(), key="id")
print([(batch.columns, len(batch)) for batch in hoodoo.Table("second").read()])
"""


def test_it_needs_no_other_package(tmp_path):
    line = [VENV / "bin" / "python", "-c", WITHOUT_PYARROW]
    printed = subprocess.check_output(line, cwd=tmp_path, env={}, timeout=TIMEOUT_SECONDS)
    assert printed == b"[(['id', 'name'], 2)]\n"


def test_the_command_is_inside(uri, tmp_path):
    assert command("--version").stdout == f"hoodoo {hoodoo.__version__}\n"
    assert command("write", uri, "-", "--format=csv", input="id\n7\n").returncode == 0
    assert command("read", uri, "--format=jsonl").stdout == '{"id":7}\n'
    assert command("read", tmp_path).returncode == 1
    assert command("read", uri, "--colums=id").returncode == 2


def test_ctrl_c_ends_the_command(uri):
    small_files(uri, commits=1, rows=20_000)
    line = [VENV / "bin" / "hoodoo", "read", uri, "--format=jsonl"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, preexec_fn=_hear_ctrl_c) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) == -signal.SIGINT


def _hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_spark_is_refused_clearly_without_pyspark(uri):
    small_files(uri)
    done = command("cluster", uri, "--engine=spark", "--master=local", env={})
    assert done.returncode == 2
    assert "needs pyspark" in done.stderr


def test_the_table_has_every_verb():
    listing = command("--help").stdout.split("Commands:")[1].split("\n\n")[0]
    verbs = set(re.findall(r"(?m)^  (\w+)", listing)) - {"demo", "completions", "help"}
    assert len(verbs) > 10
    assert [verb for verb in verbs if not hasattr(hoodoo.Table, verb)] == []


@pytest.mark.parametrize("module", [hoodoo, hoodoo.results, hoodoo.spark])
def test_everything_public_has_a_docstring(module):
    def public(owner):
        members = [member for name, member in vars(owner).items() if not name.startswith("_")]
        return [
            member for member in members if inspect.isclass(member) or inspect.isroutine(member)
        ]

    things = [thing for thing in public(module) if thing.__module__.startswith("hoodoo")]
    things += [member for thing in things if inspect.isclass(thing) for member in public(thing)]
    assert len(things) > 3
    assert [thing for thing in things if not thing.__doc__] == []


def test_the_stubs_match_the_native_module(tmp_path):
    line = [sys.executable, "-m", "mypy.stubtest", "hoodoo._native", "--mypy-config-file=mypy.ini"]
    (tmp_path / "mypy.ini").write_text("[mypy]\nignore_errors = true\nfollow_imports = skip\n")
    subprocess.run(line, cwd=tmp_path, check=True, timeout=TIMEOUT_SECONDS)
