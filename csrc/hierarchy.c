/* Applies each of a hierarchy's maps to its columns of the input. */
#include "path.h"

static const float MIN_ALPHA = 1e-6f; /* Rows may share a timestamp. */

static float compute_decay(const teasense_layer *layer, double elapsed_s) {
    return (float)exp(-elapsed_s / layer->memory_s);
}

void teasense_learn_layers(const teasense_hierarchy *h, const float *x, size_t count, const double *elapsed_s,
                           int frozen, float *alphas, int32_t *winners) {
    for (const teasense_layer *layer = h->layers; layer < h->layers + h->layer_count; layer++, winners += count) {
        const int is_recurrent = layer->memory_s > 0;
        for (size_t row = 0; is_recurrent && row < count; row++) {
            const int is_repeated = row && elapsed_s[row] == elapsed_s[row - 1];
            alphas[row] = is_repeated ? alphas[row - 1] : fmaxf(1 - compute_decay(layer, elapsed_s[row]), MIN_ALPHA);
        }
        teasense_learn_som(layer->map, x + layer->first_column, count, h->dim, is_recurrent ? alphas : NULL, frozen,
                           winners);
    }
}

void teasense_smooth_layers(const teasense_hierarchy *h, float *x, size_t count, const double *elapsed_s,
                            float *memory) {
    for (const teasense_layer *layer = h->layers; layer < h->layers + h->layer_count; layer++) {
        float decay = 0;
        for (size_t row = 0; layer->memory_s > 0 && row < count; row++) {
            if (!row || elapsed_s[row] != elapsed_s[row - 1]) decay = compute_decay(layer, elapsed_s[row]);
            const float gain = 1 - decay;
            teasense_smooth_exponentially(x + row * h->dim + layer->first_column, 1, layer->map->dim, &decay, &gain,
                                          memory + layer->first_column);
        }
    }
}

int teasense_rescale_layers(const teasense_hierarchy *h, const double *gain, const double *offset, float *memory,
                            float *scratch) {
    float *gains = scratch, *offsets = gains + h->dim, *lows = offsets + h->dim, *highs = lows + h->dim;
    int is_changed = 0;
    for (int d = 0; d < h->dim; d++) {
        gains[d] = (float)gain[d], offsets[d] = (float)offset[d];
        lows[d] = gains[d] > 1 ? (float)(((double)h->minimum - offsets[d]) / gains[d]) : -INFINITY;
        highs[d] = gains[d] > 1 ? (float)(((double)h->maximum - offsets[d]) / gains[d]) : INFINITY;
        is_changed |= gain[d] != 1 || offset[d] != 0;
    }
    if (!is_changed) return 0;
    for (const teasense_layer *layer = h->layers; layer < h->layers + h->layer_count; layer++) {
        const int d = layer->first_column;
        if (!teasense_rescale_som(layer->map, gains + d, offsets + d, lows + d, highs + d, h->max_weight)) return -1;
    }
    for (int d = 0; d < h->dim; d++)
        memory[d] = clip_float((float)(memory[d] * gain[d] + offset[d]), h->minimum, h->maximum);
    return 1;
}
