import pytest
from tests.support.mosquitto import Mosquitto

from teasense.transport.mqtt.broker import PASSWORD_VARIABLE


@pytest.fixture
def start_mosquitto(tmp_path):
    """A function that starts a broker with the keyword arguments of `Mosquitto`."""
    servers = []

    def start_server(**options):
        servers.append(Mosquitto(tmp_path / f"mosquitto-{len(servers)}", **options))
        return servers[-1].start()

    yield start_server
    for server in servers:
        server.stop()


@pytest.fixture
def mosquitto(start_mosquitto):
    return start_mosquitto()


@pytest.fixture(autouse=True)
def _no_password(monkeypatch):
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
