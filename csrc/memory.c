/* Exponential smoothing, the novelty filter and sample-and-hold. */
#include <math.h>

#include "teasense.h"

void teasense_smooth_exponentially(float *x, size_t count, int dim, const float *decay, const float *gain, float *y) {
    for (size_t row = 0; row < count; row++, x += dim) {
        const float row_decay = decay[row], row_gain = gain[row];
        for (int d = 0; d < dim; d++) {
            const float smoothed = row_decay * y[d] + row_gain * x[d];
            x[d] = y[d] = isnan(y[d]) ? x[d] : smoothed;
        }
    }
}

void teasense_filter_novelty(float *scores, const double *elapsed_s, size_t count, float rise_rate, float max_input,
                             float *level) {
    for (size_t row = 0; row < count; row++) {
        const float input = scores[row] < max_input ? scores[row] : max_input;
        *level = input < *level || isinf(elapsed_s[row]) ? input : *level + rise_rate * (input - *level);
        scores[row] = *level > 1 ? *level * (scores[row] / input) : *level;
    }
}

void teasense_reject_novel(const float *scores, size_t count, int32_t *decisions, float *confidences) {
    for (size_t row = 0; row < count; row++)
        if (scores[row] > 1) decisions[row] = 0, confidences[row] = 1 - 0.5f / scores[row];
}

void teasense_hold_samples(const float *x, const double *times, size_t count, int dim, const double *timeouts_s,
                           float *last, double *last_times, float *output, double *ages_s) {
    for (size_t row = 0; row < count; row++) {
        for (int d = 0; d < dim; d++, x++) {
            if (isfinite(*x)) last[d] = *x, last_times[d] = times[row];
            const double age_s = *ages_s++ = times[row] - last_times[d];
            *output++ = timeouts_s && age_s > timeouts_s[d] ? NAN : last[d];
        }
    }
}
