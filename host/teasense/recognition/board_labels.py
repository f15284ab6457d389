"""Imports labels made at a board's console. Each has its own cues and no timestamp."""

from hashlib import sha256

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span, normalise_context_name
from teasense.protocol.cue_frames import parse_label
from teasense.recognition.channel_matching import ChannelMatcher
from teasense.recognition.label_windows import compute_excerpt_windows
from teasense.storage import Profile
from teasense.storage.label_store import Excerpt

MAX_DIGEST_COUNT = 256  # The label capacity of sixteen boards, any of which may resend a label.
_METADATA_KEY = "board_labels"


def store_board_label(profile: Profile, matcher: ChannelMatcher, label: bytes) -> str:
    """Store `label` unless its digest is known, and return a summary. The caller holds a transaction."""
    name, readings = parse_label(label)
    name, digest = normalise_context_name(name), sha256(label).hexdigest()[:16]
    if digest in (digests := profile.database.get_metadata(_METADATA_KEY, [])):
        return f"the board's label {name!r} was stored before"
    if profile.recordings.latest is None:
        raise TeasenseError("a board's label needs a profile that has seen readings")
    excerpt = Excerpt(0.0, readings.until, matcher.match_channels(readings))
    if not excerpt.readings.channels[-1].cue or not len(compute_excerpt_windows(excerpt, Clock())):
        raise TeasenseError(f"the board's label {name!r} has no cue that the profile uses")
    summary = f"named {excerpt.end:,.0f} s {name!r} on the board"
    span = Span(excerpt.start, excerpt.end, name)
    profile.label_store.add_labels(
        [(span, profile.recordings.add_external_recording(excerpt.end), [excerpt])], summary
    )
    profile.database.set_metadata(_METADATA_KEY, [*digests, digest][-MAX_DIGEST_COUNT:])
    return summary
