"""The topic models of Chen, Diethe and Flach (2016): their ADL-TM, and LDA and the bigram model beside it.

In ADL-TM a document has one topic. With counts that leave document d out, bigrams counted once a document:

    P(z_d = k) ~ (C_k + alpha) * prod_n>1 (Cw[w_n, w_n-1, k] + beta) / (Cw[*, w_n-1, k] + V beta)
                               * prod_n   (Ct[w_n, k] + gamma) / (Ct[*, k] + V gamma)
"""

import numpy as np

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.errors import TeasenseError
from teasense.core.readings import Int32Array

SWEEP_COUNT = 50
TOPIC_CONCENTRATION, WORD_CONCENTRATION = 50.0, 5.0  # alpha = 50 / K, and beta = gamma = 5 / V
MAX_TOPIC_COUNT = 256
_TERM_DTYPE = np.dtype([("row", "i4"), ("increment", "i4"), ("table", "i4"), ("power", "f4")])


def sample_document_topics(
    words: Int32Array, documents: Int32Array, topic_count: int, seed: int, sweep_count: int = SWEEP_COUNT
) -> Int32Array:
    """Sample each document's topic. `documents` has each word's document index, non-decreasing from 0."""
    rng, document_count = _create_rng(topic_count, seed), int(documents[-1]) + 1
    term_documents, terms, priors = _build_terms(words, documents, topic_count)
    stride = -(-topic_count // lib.TEASENSE_GIBBS_LANES) * lib.TEASENSE_GIBBS_LANES
    unique_priors, prior_indices = np.unique(priors, return_inverse=True)
    table_size = len(words) + 1
    term_priors = prior_indices[terms["row"]]
    table_offsets = term_priors * table_size
    terms["table"] = table_offsets
    term_starts = np.searchsorted(term_documents, np.arange(document_count + 1)).astype(np.int64)
    log_table = np.log((unique_priors[:, None] + np.arange(table_size)).astype(np.float32))
    arrays = {
        "starts": ffi.from_buffer("int64_t[]", term_starts),
        "terms": ffi.from_buffer("teasense_gibbs_term[]", terms.view(np.int32)),
        "log_table": kernel.to_float32_pointer(log_table),
        "counts": kernel.to_int32_pointer(np.zeros((len(priors), stride), np.int32)),
        "logs": kernel.to_float32_pointer(np.repeat(np.log(priors.astype(np.float32)), stride)),
    }
    sizes = {"document_count": document_count, "topic_count": topic_count, "stride": stride}
    corpus = ffi.new("teasense_gibbs_corpus *", sizes | arrays)
    topics = rng.integers(topic_count, size=document_count, dtype=np.int32)
    state = kernel.to_int32_pointer(topics), kernel.to_float32_pointer(np.empty(stride, np.float32))
    lib.teasense_count_gibbs_topics(corpus, kernel.to_int32_pointer(topics))
    for _ in range(sweep_count):
        uniforms = rng.random(document_count, np.float32)
        lib.teasense_sweep_gibbs_documents(corpus, kernel.to_float32_pointer(uniforms), *state)
    return topics


def _build_terms(words: Int32Array, documents: Int32Array, topic_count: int) -> tuple[np.ndarray, ...]:
    """Return each term's document, the terms (both sorted by document), and each count row's prior."""
    vocabulary_size, lengths = int(words.max()) + 1, np.bincount(documents)
    all_documents, ones = np.arange(len(lengths)), np.ones(len(lengths), np.int64)
    word_documents, word_ids, word_counts = _count_by_document(documents, words, vocabulary_size)
    is_pair = documents[1:] == documents[:-1]
    pair_documents, pair_ids, pair_counts = _count_by_document(
        documents[1:][is_pair], (words[:-1] * vocabulary_size + words[1:])[is_pair], vocabulary_size**2
    )
    # Pairs are sorted by first word, so those with the same first word form a contiguous group.
    first_words = pair_ids // vocabulary_size
    groups = np.flatnonzero(np.diff(pair_documents * vocabulary_size + first_words, prepend=-1))
    group_documents, group_words = pair_documents[groups], first_words[groups]
    group_sizes = np.diff(groups, append=len(pair_ids))
    group_counts = np.diff(np.append(0, np.cumsum(pair_counts))[[*groups, len(pair_ids)]])
    unique_pairs, pair_rows = np.unique(pair_ids, return_inverse=True)
    beta = WORD_CONCENTRATION / vocabulary_size
    factors = [  # (documents, rows, row count, increments, powers, prior)
        (all_documents, 0 * ones, 1, ones, ones, TOPIC_CONCENTRATION / topic_count),
        (word_documents, word_ids, vocabulary_size, word_counts, word_counts, beta),
        (all_documents, 0 * ones, 1, lengths, -lengths, WORD_CONCENTRATION),
        (pair_documents, pair_rows, len(unique_pairs), np.ones(len(pair_ids)), pair_counts, beta),
        (group_documents, group_words, vocabulary_size, group_sizes, -group_counts, WORD_CONCENTRATION),
    ]
    factor_documents, rows, row_counts, increments, powers, priors = zip(*factors, strict=True)
    order = np.argsort(term_documents := np.concatenate(factor_documents), kind="stable")
    terms, offsets = np.empty(len(order), _TERM_DTYPE), np.cumsum([0, *row_counts[:-1]])
    terms["row"] = np.concatenate([row + offset for row, offset in zip(rows, offsets, strict=True)])[order]
    terms["increment"], terms["power"] = np.concatenate(increments)[order], np.concatenate(powers)[order]
    return term_documents[order], terms, np.repeat(priors, row_counts)


def _count_by_document(documents: Int32Array, items: Int32Array, item_count: int) -> tuple[np.ndarray, ...]:
    """Return the document, the item and the count of each distinct (document, item) pair."""
    keys, counts = np.unique(documents.astype(np.int64) * item_count + items, return_counts=True)
    return keys // item_count, keys % item_count, counts


def sample_word_topics(
    words: Int32Array, documents: Int32Array, topic_count: int, seed: int, use_bigrams: bool
) -> Int32Array:
    """Sample each word's topic, and return each document's most frequent one.

    Use Wallach's bigram topic model, or else LDA: the same model with one predecessor for all words.
    """
    rng, vocabulary_size = _create_rng(topic_count, seed), int(words.max()) + 1
    is_first_word = np.diff(documents, prepend=-1) != 0
    predecessors = np.where(is_first_word | (not use_bigrams), 0, np.roll(words, 1) + 1)
    pairs = np.unique(predecessors * vocabulary_size + words, return_inverse=True)[1]
    offsets = np.cumsum([0, documents[-1] + 1, pairs.max() + 1, vocabulary_size + 1])
    indices = np.column_stack([documents, pairs, predecessors])
    shifted = indices + offsets[:3]
    rows = np.ascontiguousarray(shifted, np.int32)
    topics = rng.integers(topic_count, size=len(words), dtype=np.int32)
    cells = (rows.astype(np.int64) * topic_count + topics[:, None]).ravel()
    counts = np.bincount(cells, minlength=offsets[3] * topic_count).astype(np.int32)
    priors = [TOPIC_CONCENTRATION / topic_count, WORD_CONCENTRATION / vocabulary_size, WORD_CONCENTRATION]
    model = (
        kernel.to_int32_pointer(rows),
        len(words),
        topic_count,
        kernel.to_float32_pointer(np.array(priors, np.float32)),
    )
    state = (
        kernel.to_int32_pointer(counts),
        kernel.to_int32_pointer(topics),
        kernel.to_float32_pointer(np.empty(topic_count, np.float32)),
    )
    for _ in range(SWEEP_COUNT):
        lib.teasense_sweep_gibbs_words(
            *model, kernel.to_float32_pointer(rng.random(len(words), np.float32)), *state
        )
    document_topics: Int32Array = (
        counts.reshape(-1, topic_count)[: offsets[1]].argmax(axis=1).astype(np.int32)
    )
    return document_topics


def _create_rng(topic_count: int, seed: int) -> np.random.Generator:
    if not 1 <= topic_count <= MAX_TOPIC_COUNT:
        raise TeasenseError(f"topics must be between 1 and {MAX_TOPIC_COUNT}; got {topic_count}")
    return np.random.default_rng(seed)
