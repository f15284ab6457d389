/* Entry points for nearest neighbours, their vote and the novelty score. The searches are in knn_loops.h and
 * vote_loops.h. */
#include "path.h"

/* Added to distances to avoid division by zero. If all cues are missing, `unknown` has the smaller one and wins. */
static const float CONTEXT_EPSILON = 1e-14f, UNKNOWN_EPSILON = 1e-20f;

void teasense_find_nearest(const teasense_knn_codebook *codebook, const float *x, size_t count, ptrdiff_t stride, int k,
                           float *scratch, uint64_t *keys, int32_t *indices, float *distances) {
    const unsigned mode = flush_subnormals();
    select_path(codebook->path)->nearest(codebook, x, count, stride, k, scratch, keys, indices, distances);
    restore_subnormals(mode);
}

/* `measured` has the variance fraction of the row's present values, then each group's distance. */
static void score_row(const teasense_knn_prototypes *prototypes, const float *measured, int as_votes, float *scores) {
    const int context_count = prototypes->context_count;
    int nearest = 1;
    for (int c = 1; c <= context_count; c++) {
        nearest = measured[c] < measured[nearest] ? c : nearest;
        scores[c] = measured[c] + CONTEXT_EPSILON;
    }
    float unknown = prototypes->rejection_thresholds[nearest - 1] * measured[0];
    if (prototypes->group_count > context_count) {
        const float novelty = prototypes->novelty_distance_factor * measured[1 + context_count];
        unknown = novelty < unknown ? novelty : unknown;
    }
    scores[0] = unknown + UNKNOWN_EPSILON;
    if (!as_votes) return;
    const float minimum = scores[0] < scores[nearest] ? scores[0] : scores[nearest];
    for (int c = 0; c <= context_count; c++) {
        const float ratio = minimum / scores[c];
        float power = 1;
        for (int i = 0; i < TEASENSE_VOTE_EXPONENT / 2; i++) power *= ratio * ratio;
        scores[c] = TEASENSE_VOTE_EXPONENT % 2 ? power * ratio : power;
    }
}

void teasense_score_contexts(const teasense_knn_prototypes *prototypes, const float *x, size_t count, ptrdiff_t stride,
                             int as_votes, float *scratch, float *scores) {
    const unsigned mode = flush_subnormals();
    const path_loops *loops = select_path(prototypes->path);
    float *measured = scratch + TEASENSE_TILE * (2 * prototypes->dim + prototypes->k);
    for (size_t first = 0; first < count; first += TEASENSE_TILE) {
        const int rows = count_remaining(count, first, TEASENSE_TILE);
        loops->distances(prototypes, x + (ptrdiff_t)first * stride, rows, stride, scratch, measured);
        for (int r = 0; r < rows; r++, scores += 1 + prototypes->context_count)
            score_row(prototypes, measured + r * (1 + prototypes->group_count), as_votes, scores);
    }
    restore_subnormals(mode);
}

void teasense_select_contexts(const float *votes, size_t count, int context_count, int32_t *contexts) {
    for (size_t row = 0; row < count; row++, votes += 1 + context_count) {
        int best = 1;
        for (int c = 2; c <= context_count; c++) best = votes[c] > votes[best] ? c : best;
        contexts[row] = best - 1;
    }
}

void teasense_score_novelty(const teasense_knn_prototypes *prototypes, const float *x, size_t count, ptrdiff_t stride,
                            const int32_t *contexts, float threshold, float *scratch, float *scores) {
    const unsigned mode = flush_subnormals();
    const path_loops *loops = select_path(prototypes->path);
    float *measured = scratch + TEASENSE_TILE * (2 * prototypes->dim + prototypes->k);
    for (size_t first = 0; first < count;) {
        int rows = 1; /* Consecutive rows of one context are measured together. */
        while (rows < count_remaining(count, first, TEASENSE_TILE) && contexts[first + rows] == contexts[first]) rows++;
        loops->distances(prototypes + contexts[first], x + (ptrdiff_t)first * stride, rows, stride, scratch, measured);
        for (int r = 0; r < rows; r++) scores[first++] = measured[2 * r + 1] / threshold;
    }
    restore_subnormals(mode);
}
