"""Fuzzes the C entry points through their wrappers, on every SIMD path. `frames` covers `frames_scan`.

An input's bytes select the entry point, the array sizes and the positions of edge values.
"""

import zlib
from collections.abc import Callable

import numpy as np

from teasense import Channel, Readings, Som
from teasense.core.readings import Float32Array, Float64Array
from teasense.cues import Cue
from teasense.cues.sample_hold import SampleHold
from teasense.cues.windowed import WindowedCueExtractor
from teasense.homes.topics import sample_document_topics, sample_word_topics
from teasense.kernel import MAX_VALUE, PATHS
from teasense.kernel.smoothing import apply_exponential_smoothing
from teasense.learning.labellers import PrototypeSet
from teasense.learning.labellers.knn import KnnLabeller
from teasense.learning.metric import Metric
from teasense.learning.neighbours import Codebook
from teasense.learning.scaling import Scaling
from teasense.learning.supervisor import MarkovSupervisor
from tools.fuzz.target import Target

SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 25, 26, 31, 32, 33, 63, 64, 65, 97)  # Near SIMD widths.
FINITE_EDGE_VALUES = (0.0, -0.0, 1e-45, 1e-38, 1e-20, -1.0, 1e7, MAX_VALUE, -MAX_VALUE)
EDGE_VALUES = (*FINITE_EDGE_VALUES, np.nan, np.inf, -np.inf, 1.1 * MAX_VALUE, 3.4e38, -3.4e38)
AXIS_NAMES = [f"{sensor}_{axis}" for sensor in ("acc", "gyro") for axis in "xyz"]


class _DataProvider:
    """Derives test parameters deterministically from a fuzz input."""

    def __init__(self, data: bytes) -> None:
        self._bytes = iter(data)
        self.random = np.random.default_rng(zlib.crc32(data))

    def draw_index(self, option_count: int) -> int:
        return next(self._bytes, 0) % option_count

    def draw_option(self, *options: float) -> float:
        return options[self.draw_index(len(options))]

    def draw_size(self) -> int:
        return SIZES[self.draw_index(len(SIZES))]

    def draw_count(self) -> int:
        return (0, *SIZES)[self.draw_index(len(SIZES) + 1)]

    def draw_values(
        self, row_count: int, dim: int, edge_values: tuple[float, ...] = EDGE_VALUES
    ) -> Float32Array:
        values = self.random.random((row_count, dim), np.float32)
        for _ in range(self.draw_index(4)):
            shape = ((row_count, dim), (row_count, 1), (1, dim))[self.draw_index(3)]
            mask = self.random.random(shape) < self.draw_option(0.02, 0.3, 1)
            values[np.broadcast_to(mask, values.shape)] = self.draw_option(*edge_values)
        return values

    def draw_rows(self, dim: int) -> Float32Array:
        """Return a contiguous, reversed or column-sliced array that ends at the end of its allocation."""
        extra_column_count = self.draw_index(3)
        values = self.draw_values(self.draw_count(), dim + extra_column_count)
        return values[:: int(self.draw_option(1, 1, -1)), extra_column_count:]

    def draw_intervals(self, count: int) -> Float64Array:
        return self.random.choice([1, 1, self.draw_option(0, 1e-9, 1e12), self.draw_option(1, np.inf)], count)


def _check_som(provider: _DataProvider, path: str) -> None:
    rows, cols, dim = 1 + provider.draw_index(12), provider.draw_size(), provider.draw_size()
    sigma = provider.draw_option(0.5, 1e-300, 3, 1e300)
    gamma = provider.draw_option(0.1, 1, 1e-300)
    alpha = provider.draw_option(1, 0.3, 1e-30)
    schedule = {
        "sigma_floor": sigma,
        "gamma_floor": gamma,
        "half_life_steps": provider.draw_option(500, 1e-300, np.inf),
    }
    som = Som(rows, cols, dim, 0, alpha=alpha, gamma_start=1, path=path, **schedule)
    som.weights = provider.draw_values(som.unit_count, dim, FINITE_EDGE_VALUES).reshape(rows, cols, dim)
    som.pinned = provider.random.random(som.unit_count) < provider.draw_option(0, 0.5, 1)
    x = provider.draw_rows(dim)
    alphas = (
        provider.random.choice([0, 1e-40, 0.5, 1], len(x)) if alpha < 1 and provider.draw_index(2) else None
    )
    single_winners = [som.learn(row.astype(np.float64) * provider.draw_option(1, 1e200)) for row in x[:3]]
    for winners in (single_winners, som.learn(x, alphas), som.update_memory(x, alphas), som.winners(x)):
        assert all(0 <= winner < som.unit_count for winner in winners), "a winner is not a unit index"
    assert np.isfinite(som.weights).all(), "a weight is not finite"


def _check_nearest_neighbours(provider: _DataProvider, path: str) -> None:
    vector_count, dim = provider.draw_count(), provider.draw_size()
    codebook = Codebook(
        provider.draw_values(vector_count, dim, FINITE_EDGE_VALUES),
        provider.draw_values(1, dim, FINITE_EDGE_VALUES)[0],
        path=path,
    )
    indices, distances = codebook.find_nearest(provider.draw_rows(dim), provider.draw_size())
    assert all(len(set(row) & set(range(vector_count))) == len(row) for row in indices.tolist()), (
        "neighbour indices are repeated or out of range"
    )
    assert np.isfinite(distances).all(), "a distance is not finite"
    assert (np.diff(distances) >= 0).all(), "distances are not sorted"


def _check_knn_votes(provider: _DataProvider, path: str) -> None:
    dim, context_count = provider.draw_size(), 1 + provider.draw_index(9)
    *prototypes, novelty_prototypes = (
        provider.draw_values(provider.draw_size(), dim, (np.nan, 0, -1, 2)) for _ in range(context_count + 1)
    )
    gains = provider.draw_values(1, dim, (0, 1e-20, 1e6))[0].astype(np.float64)
    variances = provider.draw_values(context_count, dim, (1e-20, 1e6)).astype(np.float64)
    metric = Metric(gains, np.zeros((context_count, dim)), variances, 0.0)
    prototype_set = PrototypeSet(prototypes, novelty_prototypes if provider.draw_index(2) else None, metric)
    votes = KnnLabeller(prototype_set, provider.draw_size(), path=path).compute_votes(provider.draw_rows(dim))
    assert ((votes >= 0) & (votes <= 1.001)).all(), "a vote is out of range"


def _check_cue_extraction(provider: _DataProvider, path: str) -> None:
    rate_hz = provider.draw_option(2, 8, 24, 25, 26, 100, 1000)
    names = [
        *AXIS_NAMES[: provider.draw_index(7)],
        *(f"light {n}" for n in range(1 + provider.draw_index(34))),
    ]
    channels = [
        Channel(name, provider.draw_option(rate_hz, rate_hz, 1, 0) if n else rate_hz)
        for n, name in enumerate(names)
    ]
    extractor = WindowedCueExtractor(tuple(channels), path=path)
    end_time = provider.draw_option(0, -3.5, 1.7e9, 1e11, 1e17)
    for _ in range(3):
        row_count = provider.draw_count() * int(provider.draw_option(1, 9))
        intervals_s = provider.random.choice(
            [1 / rate_hz] * 9 + [provider.draw_option(0, 0.6, 1 / rate_hz, 1e6)], row_count
        )
        times = end_time + intervals_s.cumsum()
        end_time = times.max(initial=end_time) + provider.draw_option(0, 0, 1)
        windows = extractor.feed(
            Readings.of(channels, times, provider.draw_values(row_count, len(names)), end_time)
        )
        assert not np.isinf(windows.values).any(), "a cue is infinite"


def _check_scaling(provider: _DataProvider, path: str) -> None:
    transforms = [
        (int(provider.draw_option(1, 2, 4)), provider.draw_index(2)) for _ in range(provider.draw_size())
    ]
    cues = [
        Cue(f"c{n}", "mean", f"c{n}", "all", root=root, power=power)
        for n, (root, power) in enumerate(transforms)
    ]
    scaling = Scaling(cues, path=path)
    x = scaling.compress_values(provider.draw_rows(len(cues)))
    elapsed_s, start = provider.draw_intervals(len(x)), 0
    while start < len(x):
        row_count, _ = scaling.track_ranges(x[start:], elapsed_s[start:])
        assert row_count > 0, "track_ranges consumed no rows"
        assert np.isfinite(np.array(scaling.update_scale())).all(), "a scale change is not finite"
        start += row_count
    assert not np.isinf(scaling.scale_values(x)).any(), "a scaled cue is infinite"


def _check_smoothing_and_hold(provider: _DataProvider, _: str) -> None:
    x = provider.draw_rows(dim := provider.draw_size())
    decay, gain = provider.draw_values(2, len(x))
    apply_exponential_smoothing(x, decay, gain, provider.draw_values(1, dim)[0])
    held_values, _ages = SampleHold(np.ones(dim)).get_latest(
        provider.draw_intervals(len(x)).clip(0, 1e12).cumsum(), x
    )
    assert not np.isinf(held_values).any(), "an infinite reading is held"


def _check_supervisor(provider: _DataProvider, _: str) -> None:
    state_count = provider.draw_size()
    supervisor = MarkovSupervisor(
        range(state_count), provider.draw_values(state_count, state_count, (0, 1e-40, 1e6)).astype(np.float64)
    )
    has_valid_votes = bool(provider.draw_index(2))
    votes = provider.draw_values(
        provider.draw_count(), state_count, (0, 1e-45, 1) if has_valid_votes else EDGE_VALUES
    )
    decisions, confidences = supervisor.filter_votes(
        votes, provider.draw_intervals(len(votes)), bool(provider.draw_index(2))
    )
    assert ((decisions >= 0) & (decisions < state_count)).all(), "a decision is not a state index"
    assert not has_valid_votes or ((confidences >= 0) & (confidences <= 1)).all(), (
        "a confidence is out of range"
    )


def _check_gibbs_sampling(provider: _DataProvider, _: str) -> None:
    word_count, topic_count = provider.draw_size() * int(provider.draw_option(1, 9)), provider.draw_size()
    words = provider.random.integers(provider.draw_size(), size=word_count, dtype=np.int32)
    is_document_start = np.append(
        False, provider.random.random(word_count - 1) < provider.draw_option(0, 0.1, 1)
    )
    arguments = words, is_document_start.cumsum(dtype=np.int32), topic_count, 0
    topics = (
        sample_document_topics(*arguments, sweep_count=3)
        if provider.draw_index(2)
        else sample_word_topics(*arguments, bool(provider.draw_index(2)))
    )
    assert ((topics >= 0) & (topics < topic_count)).all(), "a topic is out of range"


_VECTORISED_CHECKS = (
    _check_som,
    _check_nearest_neighbours,
    _check_knn_votes,
    _check_cue_extraction,
    _check_scaling,
)
_CHECKS: tuple[Callable[[_DataProvider, str], None], ...] = (
    *_VECTORISED_CHECKS,
    _check_smoothing_and_hold,
    _check_supervisor,
    _check_gibbs_sampling,
)


def _check_kernel(data: bytes) -> None:
    check_entry_point = _CHECKS[_DataProvider(data).draw_index(len(_CHECKS))]
    for path in PATHS if check_entry_point in _VECTORISED_CHECKS else ["plain"]:
        check_entry_point(_DataProvider(data[1:]), path)


def _generate_seeds() -> list[bytes]:
    return [bytes([index]) + np.random.default_rng(index).bytes(80) for index in range(len(_CHECKS))]


TARGETS = {"kernel": Target(_generate_seeds, _check_kernel)}
