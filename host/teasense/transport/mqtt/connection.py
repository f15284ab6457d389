"""A broker connection that connects and reconnects on a background thread, and blocks no caller."""

import logging
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from teasense.transport.mqtt.broker import PASSWORD_VARIABLE, Broker

KEEP_ALIVE_S = 15  # Each side times out a silent peer within twice this.
MIN_RETRY_DELAY_S = 0.25
MAX_RETRY_DELAY_S = 4.0  # The retry delay doubles up to this, so that a restarted broker is found quickly.
CLOSE_TIMEOUT_S = 0.5  # Enough to send a last message. Otherwise the broker sends the will.
MAX_PENDING_MESSAGES = 100  # Unacknowledged messages: many times the largest burst.

log = logging.getLogger("teasense")


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool = False  # If received: the broker stored it before the subscription.


class _Session(Client):
    """One connection attempt. No state carries over, so no stale message is sent after an outage."""

    ended: threading.Event

    def loop_forever(self, *arguments: Any, **options: Any) -> MQTTErrorCode:
        try:
            return super().loop_forever(*arguments, **options)
        except Exception:  # The peer may not be an MQTT broker.
            return MQTTErrorCode.MQTT_ERR_PROTOCOL
        finally:
            self.ended.set()


class Connection:
    """Use `start` and `close`, or `with`. The callbacks run on the network thread, and must not block."""

    def __init__(
        self,
        broker: Broker,
        topics: Sequence[str] = (),
        *,
        on_connect: Callable[[], None] = lambda: None,
        on_message: Callable[[Message], None] = lambda _: None,
        will: Message | None = None,
        client_id: str = "",
    ) -> None:
        """Subscribe to `topics` at each connection, and also send `will` on `close`. With a fixed
        `client_id`, the broker closes an earlier connection first, so that its will cannot arrive late."""
        self.is_connected = False  # True once subscribed.
        self.error: str | None = None  # A message for the user, while the connection fails.
        self._broker, self._topics, self._will, self._client_id = broker, topics, will, client_id
        self._on_connect, self._on_message = on_connect, on_message
        self._session: _Session | None = None
        self._logged_warnings: set[str] = set()
        self._retry_delay_s = MIN_RETRY_DELAY_S
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._reconnect_until_closed, name="mqtt", daemon=True)

    def start(self) -> Self:
        self._thread.start()
        return self

    def publish(self, message: Message) -> bool:
        """Queue `message`. Return False if the broker is disconnected or the queue is full."""
        session = self._session
        if session is None or not session.is_connected():
            return False
        return not session.publish(message.topic, message.payload, 1, message.retained).rc

    def close(self) -> None:
        self._closing.set()
        if session := self._session:
            if self._will is None or self.publish(self._will) or not session.is_connected():
                session.disconnect()
            self._thread.join(CLOSE_TIMEOUT_S)

    __enter__ = start

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reconnect_until_closed(self) -> None:
        while not self._closing.is_set():
            self._run_session()
            self._closing.wait(self._retry_delay_s)
            self._retry_delay_s = min(2 * self._retry_delay_s, MAX_RETRY_DELAY_S)

    def _run_session(self) -> None:
        session = self._create_session()
        try:
            session.connect(self._broker.host, self._broker.port, KEEP_ALIVE_S)
        except (OSError, UnicodeError) as error:
            self._report_error(_describe_error(error))
            return
        session.loop_start()
        self._session = session
        if self._closing.is_set():
            session.disconnect()
        session.ended.wait()
        self._session, was_connected, self.is_connected = None, self.is_connected, False
        if open_socket := session.socket():
            open_socket.close()
        # The client frees its own sockets with its last reference.
        session.on_connect = session.on_subscribe = session.on_message = None
        tls_hint = "" if self._broker.tls else " (for TLS, write mqtts://)"
        default_reason = "has disconnected" if was_connected else f"does not answer as MQTT{tls_hint}"
        self._report_error(session.user_data_get() or default_reason)

    def _create_session(self) -> _Session:
        broker = self._broker
        session = _Session(CallbackAPIVersion.VERSION2, self._client_id, reconnect_on_failure=False)
        session.ended = threading.Event()
        session.max_queued_messages_set(MAX_PENDING_MESSAGES)
        session.max_inflight_messages_set(MAX_PENDING_MESSAGES)  # So DISCONNECT overtakes no message.
        if broker.user:
            session.username_pw_set(broker.user, broker.password)  # type: ignore[arg-type]  # It takes bytes.
        if broker.tls:
            session.tls_set_context(broker.tls)
        if will := self._will:
            session.will_set(will.topic, will.payload, 1, will.retained)
        session.on_connect, session.on_subscribe = self._handle_connack, self._handle_suback
        session.on_message = self._handle_message
        return session

    def _handle_connack(self, session: Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        self._session = session if isinstance(session, _Session) else None
        if reason in ("Not authorized", "Bad user name or password"):
            hint = f"write USER@ before the host, and give --password-file or ${PASSWORD_VARIABLE}"
            error = "refuses this user and password" if self._broker.password else f"needs a password: {hint}"
            session.user_data_set(error)
        elif reason.is_failure:
            session.user_data_set(f"refuses the connection: {str(reason).lower()}")
        elif self._topics:
            session.subscribe([(topic, 0) for topic in self._topics])
        else:
            self._mark_connected()

    def _handle_suback(self, session: Client, _: Any, __: int, reasons: list[ReasonCode], ___: Any) -> None:
        refused = [topic for topic, code in zip(self._topics, reasons, strict=False) if code.is_failure]
        self._mark_connected()
        if refused:
            self._report_error(f"does not let this user read {', '.join(refused)}", will_retry=False)

    def _mark_connected(self) -> None:
        if self.error:
            log.info("The broker %s is connected.", self._broker)
        self.is_connected, self.error, self._retry_delay_s = True, None, MIN_RETRY_DELAY_S
        self._logged_warnings.clear()
        self._run_callback(self._on_connect)

    def _handle_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        self._run_callback(
            lambda: self._on_message(Message(message.topic, bytes(message.payload), bool(message.retain)))
        )

    def _run_callback(self, callback: Callable[[], None]) -> None:
        try:
            callback()
        except Exception as error:
            self._log_once(f"Something from the broker {self._broker} was dropped: {type(error).__name__}.")

    def _report_error(self, reason: str, will_retry: bool = True) -> None:
        if not self._closing.is_set():
            self._log_once(f"The broker {self._broker} {reason}." + " It will be tried again." * will_retry)
            self.error = f"the broker {self._broker} {reason}"

    def _log_once(self, text: str) -> None:
        if text not in self._logged_warnings:
            self._logged_warnings.add(text)
            log.warning("%s", text)


def _describe_error(error: OSError | UnicodeError) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            reason = error.verify_message.rstrip(".")
            return f"has a certificate that is not trusted: {reason} (check the host's name and --ca-file)"
        case ssl.SSLError() | ConnectionResetError():
            return "aborted the TLS handshake: check that this port is for TLS"
        case socket.gaierror() | UnicodeError():
            return "has a host name that cannot be found"
        case ConnectionRefusedError():
            return "is not listening"
        case TimeoutError():
            return "does not answer"
    return f"cannot be reached: {error.strerror}"
