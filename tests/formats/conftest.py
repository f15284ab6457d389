import pytest
from csv_examples import read_all

from teasense.formats.registry import open_recording


@pytest.fixture
def read_recording(tmp_path):
    def read_recording(content, **options):
        path = tmp_path / "recording.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_all(open_recording(path, **options))

    return read_recording
