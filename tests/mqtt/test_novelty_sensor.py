import json

from tests.support.daemon_rig import wait_until

from teasense.core.clock import Clock
from teasense.core.decisions import Decision
from teasense.sinks import home_assistant
from teasense.sinks.base import StatusSnapshot
from teasense.transport.mqtt.broker import Broker


def test_novelty_is_published_on_context_changes_and_otherwise_rate_limited(mosquitto, tmp_path, monkeypatch):
    subscriber, now = mosquitto.listen(), 0.0
    monkeypatch.setattr(home_assistant, "monotonic", lambda: now)
    with home_assistant.open_home_assistant_sink(
        Broker.from_url(mosquitto.url), tmp_path, "Desk", str
    ) as notify:

        def send_decision(context, novelty, elapsed_s):
            nonlocal now
            now += elapsed_s
            notify(
                StatusSnapshot(
                    Decision(now, context, 0.9), True, ("tea",), True, False, Clock(), novelty=novelty
                )
            )

        wait_until(lambda: send_decision("unknown", None, 1) or subscriber.get_payloads("/novelty"))
        send_decision("tea", 0.2, 1)
        send_decision("tea", 0.6, 1)  # within the interval
        send_decision("tea", 0.22, 60)  # below the minimum step
        send_decision("tea", 0.5, 1)
        send_decision("unknown", 1.5, 1)
        subscriber.wait_for_payload("/novelty", "1.50")
    assert subscriber.get_payloads("/novelty") == ["None", "0.20", "0.50", "1.50"]
    assert json.loads(subscriber.get_payloads("/novelty/config")[-1])["state_topic"].endswith("/novelty")
