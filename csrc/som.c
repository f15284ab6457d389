/* The maps' entry points and their learning schedule. The loops are in som_loops.h. */
#include "path.h"

/* Along either axis the neighbourhood ends where it falls below this: 5.3 sigma from the winner. */
static const double MIN_NEIGHBOURHOOD_WEIGHT = 1e-6;

void update_som_schedule(teasense_som_map *map) {
    map->stage = map->steps / STAGE_STEPS;
    const double decay = exp2(-(double)(map->stage * STAGE_STEPS) / map->half_life_steps);
    const double sigma = map->sigma_floor + (map->sigma_start - map->sigma_floor) * decay;
    map->gamma = (float)(map->gamma_floor + (map->gamma_start - map->gamma_floor) * decay);

    /* h(k) = q^(k^2) with q = exp(-1 / 2 sigma^2), so h(k + 1) = h(k) q^(2k + 1). */
    const int side = max_int(map->rows, map->cols);
    const double q = exp(-0.5 / (sigma * sigma));
    double height = 1.0, ratio = q;
    for (int k = 0; k < side; k++) {
        if (height < MIN_NEIGHBOURHOOD_WEIGHT) height = 0.0;
        else map->radius = k;
        map->gaussian[side + k] = map->gaussian[side - k] = (float)height;
        height *= ratio;
        ratio *= q * q;
    }
}

void teasense_learn_som(teasense_som_map *map, const float *x, size_t count, ptrdiff_t stride, const float *alphas,
                        int frozen, int32_t *winners) {
    if (!count) return;
    const unsigned mode = flush_subnormals();
    select_path(map->path)->learn(map, x, count, stride, alphas, frozen, winners);
    restore_subnormals(mode);
}

int32_t teasense_learn_som_sample(teasense_som_map *map, const double *x) {
    int32_t winner;
    for (int d = 0; d < map->dim; d++) map->sample[d] = (float)x[d];
    teasense_learn_som(map, map->sample, 1, 0, NULL, 0, &winner);
    return winner;
}

void teasense_find_som_winners(teasense_som_map *map, const float *x, size_t count, ptrdiff_t stride,
                               int32_t *winners) {
    const unsigned mode = flush_subnormals();
    select_path(map->path)->winners(map, x, count, stride, winners);
    restore_subnormals(mode);
}

int teasense_rescale_som(teasense_som_map *map, const float *gain, const float *offset, const float *low,
                         const float *high, float limit) {
    const int unit_count = map->rows * map->cols;
    for (int is_checked = 0; is_checked < 2; is_checked++) {
        for (int d = 0; d < map->dim; d++) {
            if (gain[d] == 1 && offset[d] == 0) continue;
            for (int unit = 0; unit < unit_count; unit++) {
                const size_t index = get_tiled_offset((size_t)unit, map->dim) + (size_t)d * TEASENSE_TILE;
                const float old = map->weights[index];
                const float weight = (old < low[d] ? low[d] : old > high[d] ? high[d] : old) * gain[d] + offset[d];
                const float memory = map->memory ? map->memory[index] * gain[d] : 0;
                if (!(fabsf(weight) <= limit && fabsf(memory) <= limit)) return 0;
                if (is_checked) map->weights[index] = weight;
                if (is_checked && map->memory) map->memory[index] = memory;
            }
        }
    }
    return 1;
}
