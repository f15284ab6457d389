/* Detects channels that repeat one value. */
#include <math.h>

#include "teasense.h"

/* Two units in the last place: the rounding error of a constant's mean. */
static const float FLOAT32_TOLERANCE = 2.5e-7f;

void teasense_count_constant_runs(const float *cues, size_t count, ptrdiff_t stride, const int32_t *columns,
                                  int channels, float *last_means, int64_t *last_run_lengths, float *means,
                                  int64_t *run_lengths) {
    for (size_t row = 0; row < count; row++, cues += stride) {
        for (int c = 0; c < channels; c++) {
            const int32_t variance_column = columns[2 * c + 1];
            const float mean = cues[columns[2 * c]], tolerance = FLOAT32_TOLERANCE * fabsf(mean);
            const int is_constant = fabsf(mean - last_means[c]) <= tolerance &&
                                    (variance_column < 0 || cues[variance_column] <= tolerance * tolerance);
            *means++ = last_means[c] = mean;
            *run_lengths++ = last_run_lengths[c] = is_constant ? last_run_lengths[c] + 1 : 0;
        }
    }
}

void teasense_find_stuck_channels(const teasense_stuck_rule *rules, int channels, const float *means,
                                  const int64_t *run_lengths, size_t count, uint8_t *is_stuck) {
    for (size_t row = 0; row < count; row++, means += channels, run_lengths += channels) {
        int64_t common_run_length = run_lengths[0];
        for (int c = 1; c < channels; c++)
            if (run_lengths[c] < common_run_length) common_run_length = run_lengths[c];
        for (int c = 0; c < channels; c++)
            *is_stuck++ = run_lengths[c] >= rules[c].min_run_length &&
                          common_run_length >= rules[c].min_common_run_length &&
                          !(rules[c].is_zero_valid && means[c] == 0);
    }
}
