"""The kernel's equations in plain float64: slow reference implementations."""

import numpy as np


def train_som(state, x, alphas, winners):
    """Return the weights after learning `x` with `winners`, and each winner's excess distance.

    The winners are an input because one near tie, rounded differently, would make the two maps diverge.
    """
    rows, cols, dim = state["weights"].shape
    weights = state["weights"].reshape(-1, dim).astype(float)
    memory = np.zeros_like(weights)
    positions = np.indices((rows, cols)).reshape(2, -1).T
    excess = []
    for step, (row, alpha, winner) in enumerate(zip(x, alphas, winners, strict=True)):
        is_finite = np.isfinite(row)
        memory = (1 - alpha) * memory + alpha * np.where(is_finite, row - weights, 0)
        distances = (memory[:, is_finite] ** 2).sum(axis=1)
        excess.append(distances[winner] - distances.min())
        decay = 0.5 ** (step // 16 * 16 / state["half_life_steps"])
        gamma = state["gamma_floor"] + (state["gamma_start"] - state["gamma_floor"]) * decay
        sigma = state["sigma_floor"] + (state["sigma_start"] - state["sigma_floor"]) * decay
        update_rates = gamma * np.exp(-((positions - positions[winner]) ** 2).sum(axis=1) / (2 * sigma**2))
        weights += (update_rates * ~state["pinned"])[:, None] * memory * is_finite
    return weights.reshape(rows, cols, dim), np.array(excess)


def compute_squared_distances(x, vectors, gains=1.0):
    return np.nansum((gains * (np.asarray(x, float)[:, None] - vectors)) ** 2, axis=2)


def compute_votes(x, prototype_set, k):
    metric, parameters, is_finite = prototype_set.metric, prototype_set.parameters, np.isfinite(x)

    def compute_distance(prototypes):
        squares = (metric.gains * (x[:, None].astype(float) - prototypes)) ** 2
        squares = np.where(
            np.isnan(prototypes), parameters.missing_cue_cost * metric.variances.mean(axis=0), squares
        )
        return np.sort(np.where(is_finite[:, None], squares, 0).sum(axis=2))[:, :k].mean(axis=1)

    contexts = np.stack([compute_distance(prototypes) for prototypes in prototype_set.prototypes], axis=1)
    observed_fraction = is_finite @ metric.variances.sum(axis=0) / metric.variances.sum()
    unknown = (
        parameters.rejection_threshold
        * metric.reference_variances[contexts.argmin(axis=1)]
        * observed_fraction
    )
    if prototype_set.novelty_prototypes is not None:
        unknown = np.minimum(
            unknown, parameters.novelty_distance_factor * compute_distance(prototype_set.novelty_prototypes)
        )
    distances = np.column_stack([unknown + 1e-20, contexts + 1e-14])
    return (distances.min(axis=1, keepdims=True) / distances) ** 7
