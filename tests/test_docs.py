import re
import shlex
from pathlib import Path

import click
import pytest

from simulation import run_teasense, simulate_readings, write_csv
from teasense import cli

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/clips.md"])
def test_python_examples_run(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})
        assert capsys.readouterr().out


def test_page_links_resolve():
    links = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_section_links_resolve():
    def get_anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    links = [
        (page.parent / target if target else page, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [(page.name, anchor) for page, anchor in links if anchor not in get_anchors(page)] == []


def test_readme_links_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_commands_page_lists_every_command_and_option():
    page = (ROOT / "docs/commands.md").read_text("utf-8")
    commands = cli.teasense.commands
    options = {
        parameter.opts[0]
        for command in commands.values()
        for parameter in command.params
        if isinstance(parameter, click.Option)
    }
    assert set(commands) - set(re.findall(r"teasense (\w+)", page)) == set()
    assert options - set(re.findall(r"--[\w-]+", page)) == set()


def test_recordings_page_commands_run(tmp_path):
    write_csv(tmp_path / "monday.csv", simulate_readings([("desk", 20), ("walk", 20), ("bed", 20)]))
    write_csv(tmp_path / "tuesday.csv", simulate_readings([("walk", 20), ("desk", 20)], seed=1))
    (tmp_path / "labels.csv").write_text("start,end,context\n2,12,desk\n22,32,walk\n")
    (tmp_path / "truth.csv").write_text("start,end,context\n0,20,walk\n20,40,desk\n")
    for line in re.findall(
        r"^    teasense (?!annotate)(.*)", (ROOT / "docs/recordings.md").read_text("utf-8"), re.MULTILINE
    ):
        command, _, output_name = line.partition(" > ")
        if command.startswith("annotate"):  # It serves until Ctrl-C. tests/web covers it.
            continue
        stdout = run_teasense(*shlex.split(command), cwd=tmp_path).stdout
        if command.startswith("questions"):
            header, *questions = stdout.splitlines()
            bed_question = next(row for row in questions if float(row.split(",")[0]) >= 40)
            stdout = f"{header}\n{bed_question.replace(',,', ',bed,', 1)}\n"
        if output_name:
            (tmp_path / output_name).write_text(stdout, encoding="utf-8")
    assert float(re.search(r"Mean recall ([\d.]+)", stdout)[1]) > 0.9
