/* Distances from rows to groups of prototypes. Compiled once per vector path: see path.h.
 *
 * Each lane is a row, so a group of any size wastes no lanes, and its k smallest distances are maintained with
 * branchless minima and maxima. */
#include "search_loops.h"

/* Row vectors and prototypes processed together: their sums and operands fill 16 registers. */
enum { ROW_VECTORS = TEASENSE_TILE > 1 ? 2 : 1, PROTOTYPE_BATCH = TEASENSE_PROTOTYPE_BATCH };
enum { BATCH = ROW_VECTORS * LANES };

typedef struct {
    float *values;   /* [dim][BATCH], times the gains; 0 where missing */
    float *presence; /* [dim][BATCH]: 1, or 0 where missing */
    float *smallest; /* [k][BATCH], rising */
} batch;

/* Transposes rows into lanes and writes each row's variance fraction. Returns whether no value is missing. */
INLINE int transpose_rows(const teasense_knn_prototypes *prototypes, const float *x, int rows, ptrdiff_t stride,
                          batch output, float *measured) {
    const int dim = prototypes->dim;
    const vec largest = v_broadcast(TEASENSE_MAX_VALUE), zero = v_broadcast(0.0f), one = v_broadcast(1.0f);
    if (rows < BATCH) memset(output.values, 0, sizeof(float) * BATCH * dim);
    for (int r = 0; r < rows; r++) {
        UNROLL for (int d = 0; d < dim; d++) output.values[d * BATCH + r] = x[r * stride + d];
    }
    vec all_present = one;
    for (int r = 0; r < rows; r += LANES) {
        vec fraction = zero;
        for (int d = 0, index = r; d < dim; d++, index += BATCH) {
            const vec value = v_mul(v_load(output.values + index), v_broadcast(prototypes->gains[d]));
            const vec presence = v_select_le(v_abs(value), largest, one, zero);
            v_store(output.values + index, v_select_le(v_abs(value), largest, value, zero));
            v_store(output.presence + index, presence);
            fraction = v_mul_add(presence, v_broadcast(prototypes->variance_fractions[d]), fraction);
            all_present = v_min(all_present, presence);
        }
        scatter(measured + r * (1 + prototypes->group_count), 1 + prototypes->group_count, min_int(rows - r, LANES),
                fraction);
    }
    return !v_mask_le(all_present, zero);
}

/* Merges the distances of up to PROTOTYPE_BATCH prototypes from `first` into the k smallest. For a complete row,
 * `has_gaps` does not change the result. */
INLINE void update_nearest_distances(const teasense_knn_prototypes *prototypes, int group, int first, int end,
                                     batch rows, int k, const int width, const int has_gaps) {
    const int dim = prototypes->dim, count = min_int(end - first, PROTOTYPE_BATCH);
    const float *vectors = prototypes->decode_vectors ? prototypes->decode_vectors(prototypes, group, first)
                                                      : prototypes->vectors + (size_t)first * dim;
    const float *w[PROTOTYPE_BATCH];
    vec sum[PROTOTYPE_BATCH][ROW_VECTORS];
    UNROLL for (int a = 0; a < PROTOTYPE_BATCH; a++) {
        w[a] = vectors + (size_t)min_int(a, count - 1) * dim;
        UNROLL for (int v = 0; v < width; v++) sum[a][v] = v_broadcast(a < count ? 0.0f : INFINITY);
    }
    for (ptrdiff_t d = 0; d < dim; d++) {
        UNROLL for (int a = 0; a < PROTOTYPE_BATCH; a++) {
            UNROLL for (int v = 0; v < width; v++) {
                const ptrdiff_t index = d * BATCH + v * LANES;
                if (has_gaps && isnan(w[a][d])) {
                    sum[a][v] =
                        v_mul_add(v_load(rows.presence + index), v_broadcast(prototypes->missing_costs[d]), sum[a][v]);
                } else {
                    const vec weight =
                        has_gaps ? v_mul(v_load(rows.presence + index), v_broadcast(w[a][d])) : v_broadcast(w[a][d]);
                    const vec error = v_sub(v_load(rows.values + index), weight);
                    sum[a][v] = v_mul_add(error, error, sum[a][v]);
                }
            }
        }
    }
    for (float *slot = rows.smallest; slot < rows.smallest + k * BATCH; slot += BATCH) {
        UNROLL for (int v = 0; v < width; v++) {
            vec current = v_load(slot + v * LANES);
            UNROLL for (int a = 0; a < PROTOTYPE_BATCH; a++) {
                const vec lower = v_min(current, sum[a][v]);
                sum[a][v] = v_max(current, sum[a][v]);
                current = lower;
            }
            v_store(slot + v * LANES, current);
        }
    }
}

INLINE void compute_group_distances(const teasense_knn_prototypes *prototypes, batch rows, int count, float *measured,
                                    const int width, const int has_gaps) {
    const int columns = 1 + prototypes->group_count;
    for (int group = 0; group < prototypes->group_count; group++) {
        const int start = prototypes->starts[group], end = prototypes->starts[group + 1];
        const int k = min_int(prototypes->k, end - start);
        for (int index = 0; index < k * BATCH; index += LANES) v_store(rows.smallest + index, v_broadcast(INFINITY));
        for (int first = start; first < end; first += PROTOTYPE_BATCH)
            update_nearest_distances(prototypes, group, first, end, rows, k, width, has_gaps);
        for (int r = 0; r < count; r += LANES) {
            vec total = v_broadcast(0.0f);
            for (int index = 0; index < k; index++) total = v_add(total, v_load(rows.smallest + index * BATCH + r));
            const vec mean = v_div(total, v_broadcast((float)k));
            scatter(measured + r * columns + 1 + group, columns, min_int(count - r, LANES), mean);
        }
    }
}

/* Writes [row][1 + group_count]: the variance fraction of the row's present values, then each group's distance. */
static TARGET void compute_distances(const teasense_knn_prototypes *prototypes, const float *x, size_t count,
                                     ptrdiff_t stride, float *scratch, float *measured) {
    const batch rows = {scratch, scratch + BATCH * prototypes->dim, scratch + 2 * BATCH * prototypes->dim};
    for (size_t first = 0; first < count; first += BATCH, measured += BATCH * (1 + prototypes->group_count)) {
        const int row_count = count_remaining(count, first, BATCH);
        const int is_batch_complete =
            transpose_rows(prototypes, x + (ptrdiff_t)first * stride, row_count, stride, rows, measured);
        const int has_gaps = !is_batch_complete || prototypes->has_missing;
        if (row_count > LANES && has_gaps)
            compute_group_distances(prototypes, rows, row_count, measured, ROW_VECTORS, 1);
        else if (row_count > LANES) compute_group_distances(prototypes, rows, row_count, measured, ROW_VECTORS, 0);
        else if (has_gaps) compute_group_distances(prototypes, rows, row_count, measured, 1, 1);
        else compute_group_distances(prototypes, rows, row_count, measured, 1, 0);
    }
}
