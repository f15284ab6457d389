"""The readings of any span of the history, reduced to one minimum and maximum per bin for the page."""

import math
from typing import Any

import numpy as np

from teasense.api.access import ProfileAccess
from teasense.api.recent_signals import LEVEL_COUNT, build_channel_view
from teasense.api.requests import TimelineRequest
from teasense.api.time_totals import compute_bin_edges
from teasense.api.views import Json
from teasense.core.readings import Channel, Float32Array, Float64Array
from teasense.cues.events import MAX_SILENCE_S
from teasense.recognition.label_data import get_recording
from teasense.storage.signal_pyramid import Envelope, create_envelopes

MAX_POINTS = 40_000  # over all channels, which keeps a response under half a megabyte


def build_history_view(access: ProfileAccess, request: TimelineRequest) -> Json | None:
    """Return each channel's levels per bin. A binary event channel has the ranges of bins where it is on."""
    with access.lock:
        if access.profile.recordings.latest is None:
            return None
        target = get_recording(access.profile, request.recording)
        bin_count = min(request.bins, MAX_POINTS // max(1, len(access.recogniser.pipeline.matcher.to_json())))
        edges = compute_bin_edges(request, target.end, bin_count)
        recordings, now = access.profile.recordings.find_overlapping(edges[0], edges[-1], target), target.end
    envelopes = []
    for recording in reversed(recordings):
        envelopes += _read_envelopes(access, recording.id, edges[0], edges[-1], edges[1] - edges[0])
        if envelopes and envelopes[-1].lasts is not None:  # A state may date from before the span.
            lookback = edges[0] - MAX_SILENCE_S, edges[0]
            envelopes[:0] = _read_envelopes(access, recording.id, *lookback, edges[1] - edges[0])
    channels, (lows, highs, lasts) = _bin_envelopes(envelopes, edges)
    views = []
    for column, channel in enumerate(channels):
        if channel.binary and not channel.rate_hz:
            views.append(_build_state_view(channel, highs[:, column], lasts[:, column], edges[:-1] <= now))
        else:
            views.append(
                build_channel_view(channel, np.arange(bin_count), lows[1:, column], highs[1:, column])
            )
    return {"start": edges[0], "end": edges[-1], "bins": bin_count, "levels": LEVEL_COUNT, "channels": views}


def _read_envelopes(
    access: ProfileAccess, recording_id: int, start: float, end: float, max_cell_s: float
) -> list[Envelope]:
    with access.open_reader() as profile:
        stored, stop = access.signal_pyramid.read_envelopes(profile, recording_id, start, end, max_cell_s)
    with access.lock:
        unsaved = list(access.profile.readings.read_range(recording_id, max(start, stop), end))
    return stored + create_envelopes(unsaved)


def _bin_envelopes(envelopes: list[Envelope], edges: Float64Array) -> tuple[list[Channel], Float32Array]:
    """Return the channels, and (low, high, last) of shape (1 + bins, channels). Row 0 precedes `edges`."""
    channels = {channel.name: channel for envelope in envelopes for channel in envelope.channels}
    columns = {name: column for column, name in enumerate(channels)}
    table = np.full((3, len(edges) + 1, len(channels)), np.nan, np.float32)
    for envelope in envelopes:
        binned = envelope.merge_cells(np.searchsorted(edges, envelope.times, "right").astype(np.float64))
        rows = np.searchsorted(edges, binned.times, "right")
        cells = np.ix_(rows, [columns[channel.name] for channel in envelope.channels])
        lows, highs = table[0][cells], table[1][cells]
        table[0][cells] = np.fmin(lows, binned.lows)
        table[1][cells] = np.fmax(highs, binned.highs)
        if binned.lasts is not None:
            table[2][cells] = np.where(np.isnan(binned.lasts), table[2][cells], binned.lasts)
    return list(channels.values()), table[:, :-1]


def _build_state_view(channel: Channel, highs: Float32Array, lasts: Float32Array, is_past: Any) -> Json:
    latest_rows = np.maximum.accumulate(np.where(np.isnan(lasts), 0, np.arange(len(lasts))))
    is_on = ((lasts[latest_rows[:-1]] > 0) | (highs[1:] > 0)) & is_past
    ranges = np.flatnonzero(np.diff(is_on, prepend=False, append=False)).reshape(-1, 2)
    event_bins = np.flatnonzero(highs[1:] > -math.inf)
    return {"name": channel.name, "room": channel.room, "on": ranges.tolist(), "bins": event_bins.tolist()}
