import numpy as np
import pytest

from teasense import Readings, Recogniser


def feed_recording(recogniser, seed):
    recogniser.begin()
    recogniser.feed(Readings.of(["shake"], np.arange(500) / 50, np.random.default_rng(seed).random(500)))
    recogniser.label("shaking", 1, 8)


@pytest.mark.parametrize(("seeds", "expected_count"), [((0, 0, 0), 1), ((0, 1, 0), 2), ((0, 1, 2), 3)])
@pytest.mark.parametrize("is_reopened", [False, True])
def test_recording_that_is_fed_again_counts_once(tmp_path, seeds, expected_count, is_reopened):
    for group in [[seed] for seed in seeds] if is_reopened else [seeds]:
        with Recogniser(tmp_path) as recogniser:
            for seed in group:
                feed_recording(recogniser, seed)
    with Recogniser(tmp_path) as recogniser:
        assert recogniser.profile.get_status()["samples"] == 500 * expected_count
        assert len(recogniser.profile.label_store.get_effective_labels()) == expected_count
