"""The cues between the axes of accelerometers and gyroscopes (csrc/cues.c)."""

import sys

from teasense_board.descriptors import (
    AXIS_ECHO_LAGS,
    ECHO_480,
    ENERGY,
    LEAD_LAGS,
    ROOT_BITS,
    SWAY_80,
    SWAY_120,
    TRIAD_CUE_COUNT,
    TWIST,
    UPRIGHT_ECHO_40,
    UPRIGHT_ECHO_160,
    UPRIGHT_ENERGY,
    UPRIGHT_SHARE,
    UPRIGHT_SKEW,
)
from teasense_board.fixed_point import (
    LOG_OF_ZERO,
    RATIO_ONE,
    RATIO_ZERO,
    compute_skew,
    correlate,
    exp2,
    normalise,
)

if sys.implementation.name != "micropython":
    from array import array

    from teasense_board.cpython import const, micropython, ptr32

MISSING = const(0xFFFF)
BIN_COUNT = const(25)
_OCTAVE = const(32768)
# Offsets in `scratch`: gravity's direction at 0, two triads' tracks (x, y, z per bin), their upright parts.
_TRACK = const(3)
_UPRIGHT = const(153)
SCRATCH_SIZE = const(203)
_LOG_BIN_COUNT = const(152170)  # log2(25)


@micropython.viper
def _write_axis(scratch: ptr32, target: int, source: int, factor: int) -> int:
    """Write the shape at `source`, times `factor`, as one axis of a track."""
    end = source + BIN_COUNT
    while source < end:
        scratch[target] = scratch[source] * factor
        target += 3
        source += 1
    return target


@micropython.viper
def _split_track(scratch: ptr32, track: int, upright: int, is_gyro: int) -> int:
    """Extract a track's upright part, leaving the horizontal part or, if `is_gyro`, the tilt direction."""
    gravity_x = scratch[0]
    gravity_y = scratch[1]
    gravity_z = scratch[2]
    end = upright + BIN_COUNT
    while upright < end:
        x = scratch[track]
        y = scratch[track + 1]
        z = scratch[track + 2]
        projection = x * gravity_x + y * gravity_y + z * gravity_z
        scratch[upright] = projection
        if is_gyro:
            scratch[track] = gravity_y * z - gravity_z * y
            scratch[track + 1] = gravity_z * x - gravity_x * z
            scratch[track + 2] = gravity_x * y - gravity_y * x
        else:
            projection = (projection + 8192) >> 14
            scratch[track] = (x << 14) - projection * gravity_x
            scratch[track + 1] = (y << 14) - projection * gravity_y
            scratch[track + 2] = (z << 14) - projection * gravity_z
        track += 3
        upright += 1
    return track


class Body:
    """One or two triads, whose cues start at `slot` in the order given in descriptors.py.

    `shape_offsets` locates each axis's normalised shape in `scratch`. `log_gains` is the log of its scale,
    relative to the largest in its triad. The caller supplies `log_energies` (the log of each shape's sum of
    squares, None if it is missing) and `levels` (each mean, relative to the reading 0).
    """

    def __init__(self, columns: list[int], shape_offsets: list[int], log_gains: list[int], slot: int) -> None:
        self.columns = columns
        self._shape_offsets = shape_offsets
        self._log_gains = log_gains
        self.slot = slot
        self.axis_slot = 0  # The first of its AXIS_CUES, if it has one triad.
        self._log_energy = 0
        self._tilt_slot = slot + len(LEAD_LAGS) * len(columns) * (len(columns) - 1) // 2

    def compute_leads(
        self, scratch: "array[int]", log_energies: "list[int | None]", cues: "array[int]"
    ) -> None:
        slot = self.slot
        columns = self.columns
        shape_offsets = self._shape_offsets
        for first in range(len(columns)):
            first_offset = shape_offsets[first]
            is_present = log_energies[columns[first]] is not None
            if is_present and self.axis_slot:
                axis_slot = self.axis_slot + len(AXIS_ECHO_LAGS) * first
                for lag in AXIS_ECHO_LAGS:
                    cues[axis_slot] = correlate(scratch, first_offset, first_offset, BIN_COUNT, lag)
                    axis_slot += 1
            for second in range(first + 1, len(columns)):
                for lag in LEAD_LAGS:
                    if is_present and log_energies[columns[second]] is not None:
                        cues[slot] = correlate(scratch, first_offset, shape_offsets[second], BIN_COUNT, lag)
                    slot += 1

    def compute_gravity_cues(
        self, scratch: "array[int]", log_energies: "list[int | None]", levels: list[int], cues: "array[int]"
    ) -> None:
        slot = self._tilt_slot
        if not self._build_track(scratch, log_energies, 0):
            return
        for axis in range(3):
            scratch[axis] = levels[self.columns[axis]]
        normalise(scratch, 0, 3)
        for axis in range(3):
            scratch[axis] *= exp2(self._log_gains[axis] + 15 * _OCTAVE)
        normalise(scratch, 0, 3)
        for axis in range(3):
            cues[slot + axis] = RATIO_ZERO + ((abs(scratch[axis]) + 32) >> 6)
        self._compute_triad_cues(scratch, 0, cues, slot + 3)
        if len(self.columns) == 6 and self._build_track(scratch, log_energies, 1):
            self._compute_triad_cues(scratch, 1, cues, slot + 3 + TRIAD_CUE_COUNT)
            slot += 3 + 2 * TRIAD_CUE_COUNT
            cues[slot + SWAY_80] = correlate(scratch, _TRACK, _TRACK + 3 * BIN_COUNT, 3 * BIN_COUNT, 6)
            cues[slot + SWAY_120] = correlate(scratch, _TRACK, _TRACK + 3 * BIN_COUNT, 3 * BIN_COUNT, 9)
            cues[slot + TWIST] = correlate(scratch, _UPRIGHT, _UPRIGHT + BIN_COUNT, BIN_COUNT, 4)

    def _build_track(self, scratch: "array[int]", log_energies: "list[int | None]", triad: int) -> bool:
        """Combine three shapes into a normalised track and store its energy. False if one is missing."""
        max_log_energy = 2 * LOG_OF_ZERO
        for axis in range(3 * triad, 3 * triad + 3):
            log_energy = log_energies[self.columns[axis]]
            if log_energy is None:
                return False
            max_log_energy = max(max_log_energy, log_energy + 2 * self._log_gains[axis])
        track = _TRACK + 3 * BIN_COUNT * triad
        for axis in range(3 * triad, 3 * triad + 3):
            log_energy = (log_energies[self.columns[axis]] or 0) + 2 * self._log_gains[axis]
            _write_axis(
                scratch,
                track + axis % 3,
                self._shape_offsets[axis],
                exp2(((log_energy - max_log_energy) >> 1) + 15 * _OCTAVE),
            )
        self._log_energy = (
            normalise(scratch, track, 3 * BIN_COUNT) + max_log_energy - 58 * _OCTAVE - _LOG_BIN_COUNT
        )
        return True

    def _compute_triad_cues(self, scratch: "array[int]", triad: int, cues: "array[int]", slot: int) -> None:
        track = _TRACK + 3 * BIN_COUNT * triad
        upright = _UPRIGHT + BIN_COUNT * triad
        cues[slot + ECHO_480] = correlate(scratch, track, track, 3 * BIN_COUNT, 36)
        _split_track(scratch, track, upright, triad)
        normalise(scratch, track, 3 * BIN_COUNT)
        log_share = normalise(scratch, upright, BIN_COUNT) - 56 * _OCTAVE
        cues[slot + ENERGY] = exp2((self._log_energy >> 2) + ROOT_BITS * _OCTAVE)
        cues[slot + UPRIGHT_ENERGY] = exp2(((self._log_energy + log_share) >> 2) + ROOT_BITS * _OCTAVE)
        cues[slot + UPRIGHT_SHARE] = RATIO_ZERO - RATIO_ONE + exp2((log_share >> 1) + 9 * _OCTAVE)
        cues[slot + UPRIGHT_ECHO_40] = correlate(scratch, upright, upright, BIN_COUNT, 1)
        cues[slot + UPRIGHT_ECHO_160] = correlate(scratch, upright, upright, BIN_COUNT, 4)
        cues[slot + UPRIGHT_SKEW] = compute_skew(scratch, upright, BIN_COUNT)
