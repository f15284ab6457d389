from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from teasense.homes.documents import DocumentCutter, cut_documents
from teasense.homes.topics import sample_document_topics, sample_word_topics


def generate_corpus(seed, topic_count=3, vocabulary_size=12, document_count=150):
    """Return words, their document indices and the true topics. Each topic is a Markov chain."""
    rng = np.random.default_rng(seed)
    chains = rng.dirichlet(np.full(vocabulary_size, 0.3), (topic_count, vocabulary_size)) * rng.dirichlet(
        np.full(vocabulary_size, 0.3), (topic_count, 1)
    )
    chains /= chains.sum(axis=2, keepdims=True)
    true_topics, words, document_indices = rng.integers(topic_count, size=document_count), [], []
    for index, topic in enumerate(true_topics):
        word = rng.integers(vocabulary_size)
        for _ in range(rng.integers(1, 40)):
            words.append(word := rng.choice(vocabulary_size, p=chains[topic, word]))
            document_indices.append(index)
    return np.array(words, np.int32), np.array(document_indices, np.int32), true_topics


def sample_reference_topics(words, documents, topic_count, seed, sweep_count):
    """Sample by the published equation, recomputing all counts for each document."""
    texts = [words[documents == index].tolist() for index in range(documents[-1] + 1)]
    rng, size = np.random.default_rng(seed), words.max() + 1
    assignments = rng.integers(topic_count, size=len(texts), dtype=np.int32)
    for _ in range(sweep_count):
        for index, uniform in enumerate(rng.random(len(texts), np.float32)):
            logs = []
            for topic in range(topic_count):
                others = [text for n, text in enumerate(texts) if n != index and assignments[n] == topic]
                word_counts = Counter(word for text in others for word in text)
                bigram_counts = Counter(pair for text in others for pair in set(pairwise(text)))
                outgoing_counts = Counter(first for first, _ in bigram_counts.elements())
                factors = [
                    (word_counts[word] + 5 / size) / (word_counts.total() + 5) for word in texts[index]
                ]
                factors += [
                    (bigram_counts[pair] + 5 / size) / (outgoing_counts[pair[0]] + 5)
                    for pair in pairwise(texts[index])
                ]
                logs.append(np.log([len(others) + 50 / topic_count, *factors]).sum())
            weights = np.cumsum(np.exp(logs - max(logs)))
            assignments[index] = np.searchsorted(weights, uniform * weights[-1], side="right")
    return assignments


@pytest.mark.parametrize("topic_count", [1, 4, 13])
def test_sampler_matches_reference(topic_count):
    words, documents, _ = generate_corpus(topic_count, document_count=25)
    assert (
        sample_document_topics(words, documents, topic_count, 7, sweep_count=3).tolist()
        == sample_reference_topics(words, documents, topic_count, 7, 3).tolist()
    )


@pytest.mark.parametrize("model", ["adl-tm", "lda", "btm"])
def test_generated_topics_are_recovered(model):
    words, documents, true_topics = generate_corpus(0)
    corpus = words, documents, 5 if model == "adl-tm" else 3, 0
    inferred_topics = (
        sample_document_topics(*corpus)
        if model == "adl-tm"
        else sample_word_topics(*corpus, use_bigrams=model == "btm")
    )
    purity = sum(
        np.bincount(true_topics[inferred_topics == topic]).max() for topic in set(inferred_topics)
    ) / len(true_topics)
    assert purity > {"adl-tm": 0.93, "lda": 0.8, "btm": 0.5}[model]


def test_extreme_document_lengths_are_supported():
    words = np.arange(50_003, dtype=np.int32) % 2
    assert len(sample_document_topics(words[:3], np.arange(3, dtype=np.int32), 2, 0)) == 3
    assert set(sample_document_topics(words, np.minimum(np.arange(50_003, dtype=np.int32), 3), 2, 0)) <= {
        0,
        1,
    }


EVENTS = st.lists(st.tuples(st.sampled_from([0, 1, 15, 41]), st.integers(0, 2)), min_size=1, max_size=40)


@given(EVENTS, st.sampled_from([0, 40]))
def test_document_cuts_match_algorithm_1(events, threshold_s):
    times, rooms = np.cumsum([gap for gap, _ in events], dtype=float), np.array([room for _, room in events])
    expected, start = [], 0
    for stop in range(len(rooms)):
        if (stop + 1 == len(rooms) or rooms[stop + 1] != rooms[stop]) and times[stop] - times[
            start
        ] > threshold_s:
            expected += [expected[-1] + 1 if expected else 0] * (stop + 1 - start)
            start = stop + 1
    expected += [expected[-1] if expected else 0] * (len(rooms) - start)
    assert cut_documents(times, rooms, threshold_s).tolist() == expected


@given(EVENTS)
def test_online_cuts_are_independent_of_block_boundaries(events):
    times, rooms = np.cumsum([gap for gap, _ in events], dtype=float), np.array([room for _, room in events])
    cuts, incremental_cutter = DocumentCutter(40, 100).feed(times, rooms), DocumentCutter(40, 100)
    assert cuts == [
        n for n in range(len(times)) if incremental_cutter.feed(times[n : n + 1], rooms[n : n + 1])
    ]


@given(EVENTS)
def test_online_cuts_bound_document_duration(events):
    times, rooms = np.cumsum([gap for gap, _ in events], dtype=float), np.array([room for _, room in events])
    cuts = DocumentCutter(40, 100).feed(times, rooms)
    assert all(times[stop - 1] - times[first] <= 100 for first, stop in pairwise([*cuts, len(times)]))
