"""Corruption within a stored value, which SQLite does not detect."""

import pytest
from tools.fuzz.simulated import create_taught_board_recogniser, simulate_board_readings

from teasense import Recogniser
from teasense.storage import Profile, StorageError


@pytest.fixture
def profile_directory(tmp_path):
    with create_taught_board_recogniser() as recogniser:
        recogniser.save()
        recogniser.profile.database.execute("VACUUM INTO ?", str(tmp_path / "profile.sqlite"))
    return tmp_path


def test_bit_flip_in_model_is_detected(profile_directory):
    with Profile(profile_directory) as profile, profile.database.transaction():
        model = profile.database.get_metadata("model")
        for offset in (*range(0, len(model), len(model) // 100), *range(len(model) - 16, len(model))):
            profile.database.set_metadata(
                "model", model[:offset] + bytes([model[offset] ^ 1]) + model[offset + 1 :]
            )
            with pytest.raises(StorageError, match="damaged"):
                profile.load_model()


def test_corrupt_model_is_rebuilt_from_labels(profile_directory, caplog):
    with Profile(profile_directory) as profile:
        model = bytearray(profile.database.get_metadata("model"))
        model[len(model) // 2] ^= 0x40
        profile.database.set_metadata("model", bytes(model))
    with Recogniser(profile_directory) as recogniser:
        assert recogniser.feed(simulate_board_readings()).contexts[3::8] == ["still", "shaken"]
    assert "made again" in caplog.text


@pytest.mark.parametrize(
    "qualified_column",
    ["facts.value", "layouts.description", "recordings.clock", "lessons.contexts_before", "excerpts.data"],
)
def test_corrupt_value_raises_storage_error(profile_directory, qualified_column):
    table, column = qualified_column.split(".")
    with Profile(profile_directory) as profile:
        profile.database.execute("DELETE FROM facts WHERE key = 'model'")
        profile.database.execute(f"UPDATE {table} SET {column} = '|' || substr({column}, 2)")
    with pytest.raises(StorageError), Recogniser(profile_directory) as recogniser:
        recogniser.undo()
