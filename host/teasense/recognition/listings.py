"""The questions and clusters that were shown, each with the recording that its times refer to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from teasense.storage import Profile
from teasense.storage.database import translate_decode_errors
from teasense.storage.recordings import DATED_TIME_BASE, Recording

MAX_LISTINGS = 50  # of each kind

type Kind = Literal["questions", "clusters"]


@dataclass(frozen=True)
class Listing:
    recording: Recording  # the latest one when it was shown
    entries: list[Any]


def load_listings(profile: Profile, kind: Kind) -> list[Listing]:
    """Return the listings, newest first. The stored value is the newest, with the others under `earlier`."""
    if not (stored := profile.database.get_metadata(kind)):
        return []
    listings = []
    with translate_decode_errors():
        for fields in (stored, *stored.get("earlier", ())):
            recording_id = fields.get("recording", fields["time_base"])
            if recording_id == DATED_TIME_BASE:
                recording_id = max(
                    (r.id for r in profile.recordings.list_recordings() if r.clock.dated),
                    default=DATED_TIME_BASE,
                )
            if recording := profile.recordings.find_recording(recording_id):
                listings.append(Listing(recording, list(fields["listing"])))
    return listings


def store_listings(profile: Profile, kind: Kind, listings: Sequence[Listing]) -> None:
    """`listings` is newest first."""
    newest, *earlier = (
        {
            "recording": listing.recording.id,
            "time_base": listing.recording.time_base,
            "listing": listing.entries,
        }
        for listing in listings[:MAX_LISTINGS]
    )
    with profile.database.transaction():
        profile.recordings.write()  # Otherwise a crash would leave the id free for another recording.
        profile.database.set_metadata(kind, newest | {"earlier": earlier})
