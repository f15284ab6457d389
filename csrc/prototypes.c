/* Statistics of groups of rows, the update step of k-means, and the pinning of its centroids in a map. */
#include "path.h"

void teasense_sum_groups(const float *x, size_t count, int dim, const int32_t *groups, float *sums) {
    for (size_t row = 0; row < count; row++, x += dim) {
        float *sum = sums + (size_t)groups[row] * dim;
        for (int d = 0; d < dim; d++) sum[d] += x[d];
    }
}

void teasense_compute_group_moments(const double *x, const int32_t *sizes, int group_count, int dim, double *counts,
                                    double *means, double *variances) {
    for (int group = 0; group < group_count; group++, means += dim, variances += dim) {
        const double *end = x + (size_t)sizes[group] * dim;
        for (int d = 0; d < dim; d++) counts[d] = means[d] = variances[d] = 0;
        for (const double *row = x; row < end; row += dim) {
            INDEPENDENT for (int d = 0; d < dim; d++) {
                const double value = row[d];
                means[d] += fabs(value) < INFINITY ? value : 0;
                counts[d] += fabs(value) < INFINITY ? 1.0 : 0.0;
            }
        }
        for (int d = 0; d < dim; d++) means[d] /= counts[d];
        for (; x < end; x += dim) {
            INDEPENDENT for (int d = 0; d < dim; d++) {
                const double square = (x[d] - means[d]) * (x[d] - means[d]);
                variances[d] += square < INFINITY ? square : 0;
            }
        }
        for (int d = 0; d < dim; d++) variances[d] /= counts[d];
    }
}

void teasense_pin_nearest_units(const teasense_som_map *shared, const float *x, size_t count, ptrdiff_t stride,
                                uint8_t *pinned, float *penalties, int32_t *units) {
    teasense_som_map map = *shared;
    for (int unit = 0; unit < round_up_to_tiles(map.rows * map.cols); unit++)
        penalties[unit] = pinned[unit] ? INFINITY : map.padding_penalty[unit];
    map.padding_penalty = penalties;
    for (size_t index = 0; index < count; index++) {
        const float *row = x + (ptrdiff_t)index * stride;
        teasense_find_som_winners(&map, row, 1, stride, &units[index]);
        float *weights = map.weights + get_tiled_offset((size_t)units[index], map.dim);
        for (int d = 0; d < map.dim; d++)
            if (is_present(row[d])) weights[(size_t)d * TEASENSE_TILE] = row[d];
        pinned[units[index]] = 1, penalties[units[index]] = INFINITY;
    }
}

void teasense_measure_episodes(const float *x, size_t count, int length, int dim, const double *gains, double *means,
                               double *variances, double *noises) {
    for (size_t episode = 0; episode < count; episode++, x += (size_t)length * dim, means += dim) {
        double variance = 0, noise = 0;
        for (int d = 0; d < dim; d++) {
            double sum = 0, deviations = 0, steps = 0;
            for (int row = 0; row < length; row++) sum += x[row * dim + d];
            const double mean = sum / length;
            means[d] = mean * gains[d];
            if (isnan(mean)) continue;
            for (int row = 0; row < length; row++) {
                const double value = x[row * dim + d], step = row ? value - x[(row - 1) * dim + d] : 0;
                deviations += (value - mean) * (value - mean), steps += step * step;
            }
            variance += deviations * gains[d] * gains[d], noise += steps * gains[d] * gains[d];
        }
        variances[episode] = variance / (length - 1), noises[episode] = noise / (length - 1) / 2;
    }
}
