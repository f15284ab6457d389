"""The arguments `[NAME=]SOURCE` of `teasense run`."""

import pytest

from teasense import TeasenseError
from teasense.sources.arguments import parse_sources


def test_source_names_have_no_credentials():
    sources = parse_sources(["mqtt://user:secret@127.0.0.1", "wrist=COM3", "virtual", "virtual"])
    assert [source.identity.label for source in sources] == ["mqtt", "wrist", "virtual", "virtual_2"]
    assert "secret" not in repr(sources[0].identity)


def test_token_given_as_a_source_is_refused_without_quoting_it():
    with pytest.raises(TeasenseError, match="access token") as error:
        parse_sources(["homeassistant+http://127.0.0.1:8123", "eyJhbGciOiJIUzI1NiJ9.eyJpc3MiOiJ0ZXN0In0.x"])
    assert "eyJ" not in str(error.value)


@pytest.mark.parametrize("arguments", [["phone", "a=phone"], ["a=COM3", "A=COM4"]])
def test_repeated_source_is_refused(arguments):
    with pytest.raises(TeasenseError, match=r"twice|two sources"):
        parse_sources(arguments)
