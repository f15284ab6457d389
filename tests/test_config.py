import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from teasense.cli.recording_commands import cues, replay
from teasense.core.errors import TeasenseError
from teasense.core.readings import Channel
from teasense.core.settings import MapSettings, Settings, Transition
from teasense.formats.settings_file import read_settings

PAGE = (Path(__file__).parents[1] / "docs/settings.md").read_text("utf-8")
EXAMPLE = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
EXPECTED = Settings(
    channels=("acc_*", "light"),
    maps=(MapSettings("motion", ("acc*",), 12, 2.5),),
    transitions=(Transition("sitting", "walking", 20),),
    renames=(("ch1", "acc_x"), ("ch2", "acc_y"), ("ch3", "acc_z"), ("ch4", "light")),
    units=(("acc_*", "m/s²"),),
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("convert_case", [str.lower, str.upper])
def test_example_is_independent_of_encoding_and_case(tmp_path, encoding, line_ending, convert_case):
    text = re.sub(r"(?m)^[^=\n]+", lambda key: convert_case(key[0]), EXAMPLE)
    (tmp_path / "s").write_bytes(text.replace("\n", line_ending).encode(encoding))
    assert read_settings(tmp_path / "s") == EXPECTED


def test_empty_file_gives_default_settings(tmp_path):
    (tmp_path / "s").touch()
    assert read_settings(tmp_path / "s") == Settings()


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("# mine\n[chanels]", 2, "did you mean 'channels'"),
        ('[maps.a]\ncues = [\n"side",\n]\nsied = 3', 5, "did you mean 'side'"),
        ('[maps.a]\ncues = "x"\nside = 3\n[maps.b]\ncues = "x"\nside = 101', 6, "from 2 to 100, not 101"),
        ('[maps.a]\ncues = "x"\nside = 2.5', 3, "whole number"),
        ('[maps.a]\ncues = "x"\nmemory_s = nan', 3, "from 0 to 86,400"),
        ('[maps.a]\ncues = "x"\nmemory_s = true', 3, "must be a number"),
        ("\n[maps.a]\nside = 3", 2, "'cues' is missing"),
        ('[[maps]]\ncues = "x"', 1, "must be a table"),
        ("[cues]\nuse = []", 2, "at least one"),
        ('[cues]\nuse = "a"\nUSE = "b"', 3, "twice"),
        ('[cues]\nuse =\xa0"light"', 2, "no-break space"),
        ("[cues]\nuse = light", 2, "quotes"),
        ('[channels.rename]\na = "x"\nb = "X"', 3, "both be renamed"),
        ('[channels.rename]\na = "=x"', 2, "the first none of"),
        ('[[transitions]]\nfrom = "a"\nto = "b"\ncount = 1\n' * 2, 5, "twice"),
        ('[[transitions]]\nfrom = "a"\nto = "none"\ncount = 1', 3, "reserved"),
        ("a = " + "[" * 5000, None, "nested"),
        ("\n" * 5000, None, "at most 3,000 lines"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_setting_error_has_file_and_line(tmp_path, text, line, message):
    (tmp_path / "s").write_text(text, "utf-8")
    with pytest.raises(TeasenseError, match=message) as error_info:
        read_settings(tmp_path / "s")
    assert (error_info.value.file, error_info.value.line) == (tmp_path / "s", line)


def test_settings_round_trip_through_json():
    assert Settings.from_json(json.loads(json.dumps(EXPECTED.to_json()))) == EXPECTED


def test_labeller_is_selected_by_name(tmp_path):
    (path := tmp_path / "teasense.toml").write_text('labeller = "LVQ3"')
    assert read_settings(path).labeller == "lvq3"
    path.write_text('\nlabeller = "lvq"')
    with pytest.raises(TeasenseError, match=r"line 2: .* choose from knn, "):
        read_settings(path)


def test_source_unit_overrides_configured_unit():
    channels = EXPECTED.apply_to_channels((Channel("CH1", 5), Channel("ch2", 5, "g"), Channel("other")))
    assert channels == (Channel("acc_x", 5, "m/s²"), Channel("acc_y", 5, "g"), Channel("other"))


def test_renamed_columns_equal_named_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.random.default_rng(0).normal(size=(1000, 5)) * np.linspace(1, 3, 1000)[:, None]
    np.savetxt("bare.csv", rows, "%.3f", ",", header="ch1,ch2,ch3,ch4,ch5", comments="")
    np.savetxt("named.csv", rows[:, :4], "%.3f", ",", header="acc_x,acc_y,acc_z,light", comments="")
    Path("labels.csv").write_text("start,end,context\n0,5,calm\n8,13,busy\n")
    Path("s").write_text(EXAMPLE.split("[maps")[0], "utf-8")
    Path("few").write_text('cues.use = "light*"')

    def run_command(command, *arguments):
        return CliRunner().invoke(command, [*arguments, "--rate", "50"], catch_exceptions=False).stdout

    assert (
        run_command(cues, "bare.csv", "--config", "s")
        == run_command(cues, "named.csv")
        != run_command(cues, "bare.csv")
    )
    teach_options = "--teach", "labels.csv"
    assert run_command(replay, "bare.csv", "--config", "s", *teach_options) == run_command(
        replay, "named.csv", *teach_options
    )
    header = run_command(cues, "named.csv", "--config", "few").splitlines()[0].split(",")
    assert {name[:5] for name in header} == {"time", "light"}


@pytest.mark.parametrize(
    "change",
    [
        *({"maps": [{"name": "a", "cues": ["*"], "side": side}]} for side in (1, 1000, 2.5, None)),
        *(
            {"maps": [{"name": "a", "cues": ["*"], "memory_s": memory_s}]}
            for memory_s in (-1, 1e-320, np.nan, "1")
        ),
        {"transitions": [{"origin": "a", "destination": "b", "count": np.inf}]},
        {"renames": [["a", None]]},
        {"cues": 3},
    ],
)
def test_invalid_stored_settings_are_rejected(change):
    with pytest.raises(TeasenseError, match="settings"):
        Settings.from_json(Settings().to_json() | change)


def test_memory_below_a_microsecond_rounds_to_zero(tmp_path):
    (tmp_path / "s").write_text('[maps.a]\ncues = "*"\nmemory_s = 1e-320')
    assert read_settings(tmp_path / "s").maps[0].memory_s == 0
