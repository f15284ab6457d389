/* Exact nearest neighbours by brute force. Compiled once for each vector path: see path.h. */
#include "search_loops.h"

/* Rows processed together, so that each codebook load serves both. */
enum { ROW_BATCH = 2 };
/* Vectors measured together: a group, or a tile if that is less. */
enum { VECTOR_BATCH = TEASENSE_TILE / LANES < GROUP_SIZE ? TEASENSE_TILE / LANES : GROUP_SIZE };

/* Writes the squared distances from `rows` queries to every vector, a padded run for each query. */
INLINE void compute_row_distances(const teasense_knn_codebook *codebook, const float *queries, float *distances,
                                  const int rows, const int has_gaps) {
    const int dim = codebook->dim, size = round_up_to_tiles(codebook->size);
    for (int first = 0; first < size; first += VECTOR_BATCH * LANES) {
        const float *w = codebook->vectors + get_tiled_offset(first, dim);
        vec sum[ROW_BATCH][VECTOR_BATCH];
        UNROLL for (int r = 0; r < rows; r++) {
            UNROLL for (int v = 0; v < VECTOR_BATCH; v++)
                sum[r][v] = v_load(codebook->padding_penalty + first + v * LANES);
        }
        for (int d = 0; d < dim; d++, w += TEASENSE_TILE) {
            if (has_gaps && !is_present(queries[d])) continue;
            UNROLL for (int v = 0; v < VECTOR_BATCH; v++) {
                const vec weight = v_load(w + v * LANES);
                UNROLL for (int r = 0; r < rows; r++) {
                    const vec error = v_sub(v_broadcast(queries[r * dim + d]), weight);
                    sum[r][v] = v_mul_add(error, error, sum[r][v]);
                }
            }
        }
        UNROLL for (int r = 0; r < rows; r++) {
            UNROLL for (int v = 0; v < VECTOR_BATCH; v++) v_store(distances + r * size + first + v * LANES, sum[r][v]);
        }
    }
}

/* Returns a bound that at least k distances meet, and seldom many more: the k-th smallest of the minima of each tile
 * position over all tiles. It is branchless, and removes nearly all the work from the sort. */
INLINE vec compute_distance_bound(const float *distances, int size, int k) {
    enum { VECTORS = TEASENSE_TILE / LANES };
    vec minima[VECTORS], bound = v_broadcast(INFINITY);
    if (k > TEASENSE_TILE) return bound;
    UNROLL for (int v = 0; v < VECTORS; v++) minima[v] = bound;
    for (int first = 0; first < size; first += TEASENSE_TILE) {
        UNROLL for (int v = 0; v < VECTORS; v++) minima[v] = v_min(minima[v], v_load(distances + first + v * LANES));
    }
    for (int round = 0; round < k; round++) {
        bound = minima[0];
        UNROLL for (int v = 1; v < VECTORS; v++) bound = v_min(bound, minima[v]);
        bound = v_reduce_min(bound);
        UNROLL for (int v = 0; v < VECTORS; v++)
            minima[v] = v_select_le(minima[v], bound, v_broadcast(INFINITY), minima[v]);
    }
    return bound;
}

/* Lists the indices of the distances within the bound, and returns how many. Few tiles have more than two,
 * so two are written whether they exist or not: that costs less than mispredicted branches would. */
INLINE int list_candidates(const float *distances, int size, vec bound, uint64_t *candidates) {
    const uint32_t last_bit = 1u << (TEASENSE_TILE - 1);
    int count = 0;
    for (int first = 0; first < size; first += TEASENSE_TILE) {
        uint32_t bits = compare_tile(distances + first, bound);
        do {
            UNROLL for (int repeat = 0; repeat < 2; repeat++) {
                candidates[count] = (uint64_t)(first + find_lowest_bit(bits | last_bit));
                count += bits != 0;
                bits &= bits - 1;
            }
        } while (bits);
    }
    return count;
}

/* Sorts by a key of the distance's bits above the index. Floats that are not negative order as their bits
 * do, so one comparison of integers also sends ties to the lower index, and insertion needs no branch. */
INLINE void select_nearest(const float *distances, int size, int k, uint64_t *keys, int32_t *indices,
                           float *nearest_distances) {
    uint64_t *candidates = keys + k;
    const int count = list_candidates(distances, size, compute_distance_bound(distances, size, k), candidates);
    for (int index = 0; index < k; index++) keys[index] = UINT64_MAX;
    for (int i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, distances + candidates[i], sizeof bits);
        uint64_t key = (uint64_t)bits << 32 | candidates[i];
        if (key > keys[k - 1]) continue;
        for (int index = 0; index < k; index++) {
            const uint64_t current = keys[index];
            keys[index] = current < key ? current : key;
            key = current < key ? key : current;
        }
    }
    for (int index = 0; index < k; index++) {
        indices[index] = (int32_t)(keys[index] & UINT32_MAX);
        nearest_distances[index] = distances[indices[index]];
    }
}

static TARGET void find_nearest(const teasense_knn_codebook *codebook, const float *x, size_t count, ptrdiff_t stride,
                                int k, float *scratch, uint64_t *keys, int32_t *indices, float *distances) {
    const int dim = codebook->dim, size = round_up_to_tiles(codebook->size);
    float *queries = scratch + ROW_BATCH * size;
    for (size_t i = 0; i < count; i += ROW_BATCH) {
        const int rows = count - i < ROW_BATCH ? 1 : ROW_BATCH;
        for (int r = 0; r < rows; r++) {
            const float *row = x + (ptrdiff_t)(i + r) * stride;
            for (int d = 0; d < dim; d++) queries[r * dim + d] = row[d] * codebook->gains[d];
        }
        if (rows == ROW_BATCH && is_complete(queries, ROW_BATCH * dim))
            compute_row_distances(codebook, queries, scratch, ROW_BATCH, 0);
        else
            for (int r = 0; r < rows; r++) compute_row_distances(codebook, queries + r * dim, scratch + r * size, 1, 1);
        for (int r = 0; r < rows; r++)
            select_nearest(scratch + r * size, codebook->size, k, keys, indices + (i + r) * k, distances + (i + r) * k);
    }
}
