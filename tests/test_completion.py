"""A real interactive bash on a pty, so that the shell parses each completion."""

import json
import os
import pty
import subprocess
import sys

import pytest
from tests.support.daemon_rig import wait_until

from teasense import Recogniser, VirtualBoard, replay

NAMES = ['"; rm x', "$(touch x)", "<script>", "a/#", "it's *, `touch x` \\ !!", "Desk: left", "居間 2"]
# Delegates completion to teasense. Any other invocation only records its arguments.
STUB_SCRIPT = """#!{python}
import json, os, sys
if "_TEASENSE_COMPLETE" in os.environ or sys.argv[1] == "completion":
    from teasense.cli import main
    main()
with open("arguments.tmp", "w") as file:
    json.dump(sys.argv[1:], file)
os.rename("arguments.tmp", "arguments")
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with Recogniser(home / "taught") as recogniser:
        list(replay(recogniser, VirtualBoard([("lit office", 30)])))
        for index, name in enumerate(NAMES):
            recogniser.label(name, 4 * index, 4 * index + 4)
    (home / "bin").mkdir()
    (home / "bin/teasense").write_text(STUB_SCRIPT.format(python=sys.executable))
    (home / "bin/teasense").chmod(0o700)
    (home / "my log.txt").touch()
    return home


@pytest.fixture(scope="module")
def type_command(home):
    master, slave = pty.openpty()
    environment = os.environ | {
        "HOME": str(home),
        "PATH": f"{home / 'bin'}:{os.environ['PATH']}",
        "TEASENSE_PROFILE": str(home / "taught"),
        "LC_ALL": "C.UTF-8",
        "TERM": "dumb",
    }
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)

    def send_keys(keys):
        os.write(master, f"teasense {keys}\n".encode())
        wait_until((home / "arguments").exists)
        arguments = json.loads((home / "arguments").read_text())
        (home / "arguments").unlink()
        return arguments

    with subprocess.Popen(
        ["bash", "--norc"], cwd=home, env=environment, start_new_session=True, **streams
    ) as bash:
        os.write(master, b'eval "$(teasense completion bash)"\n')
        yield send_keys
        bash.kill()
    os.close(master)
    os.close(slave)


@pytest.mark.parametrize(
    ("prefix", "name"),
    [
        *zip(['\\"', "\\$", "\\<", "a", "it", "desk", "居"], NAMES, strict=True),
        ("Desk:\\ l", "Desk: left"),
        ('"Desk: ', "Desk: left"),
        ("'$", "$(touch x)"),
    ],
)
def test_completed_name_is_escaped(type_command, home, prefix, name):
    assert type_command(f"label {prefix}\t") == ["label", name]
    assert not (home / "x").exists()


def test_expandable_name_is_not_completed_in_double_quotes(type_command):
    assert type_command('label "it\t"') == ["label", "it"]


def test_names_come_from_the_profile_option(type_command, home):
    assert type_command("label --profile ~/taught a\t")[-1] == "a/#"
    assert type_command("label --profile=absent a\t")[-1] == "a"
    assert not (home / "absent").exists()


def test_arguments_of_each_kind_are_completed(type_command):
    assert type_command("ru\t--date-o\td\tvi\t") == ["run", "--date-order", "dmy", "virtual"]
    assert type_command("run --date-order=m\tmy\t") == ["run", "--date-order=mdy", "my log.txt"]
