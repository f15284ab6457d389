/* Turns the payloads of sample frames into dense rows of readings. */
#include <math.h>

#include "bytes.h"

enum { MISSING_SAMPLE = 0xFFFF };

static inline float decode_sample(const teasense_samples_layout *layout, size_t column, uint16_t sample) {
    return sample * layout->scales[column] + layout->offsets[column];
}

/* Fast path for frames in which every channel is due, as one vectorisable loop. Returns whether all answered. */
static int unpack_dense(const teasense_samples_layout *layout, const uint8_t *samples, size_t size, float *values) {
    uint16_t has_missing = 0;
    for (size_t i = 0; i < size; i++) {
        const uint16_t sample = read_le16(samples + 2 * i);
        values[i] = decode_sample(layout, i, sample);
        has_missing |= -(sample == MISSING_SAMPLE);
    }
    return !has_missing;
}

static void unpack_sparse(const teasense_samples_layout *layout, const uint8_t *samples, int64_t phase, int64_t ticks,
                          float *values, int64_t *missing_counts) {
    for (int64_t tick = phase; tick < phase + ticks; tick++) {
        const uint8_t *due = layout->due + tick % layout->cycle * layout->channels;
        for (int channel = 0; channel < layout->channels; channel++, values++) {
            *values = NAN;
            if (!due[channel]) continue;
            const uint16_t sample = read_le16(samples);
            samples += 2;
            if (sample == MISSING_SAMPLE) missing_counts[channel]++;
            else *values = decode_sample(layout, channel, sample);
        }
    }
}

void teasense_unpack_samples(const teasense_samples_layout *layout, const uint8_t *data, size_t frames,
                             const int64_t *starts, const int64_t *phases, const int64_t *counts, float *values,
                             int64_t *missing_counts) {
    for (size_t i = 0; i < frames; i++) {
        const size_t size = (size_t)counts[i] * layout->channels;
        if (layout->cycle > 1 || !unpack_dense(layout, data + starts[i], size, values))
            unpack_sparse(layout, data + starts[i], phases[i], counts[i], values, missing_counts);
        values += size;
    }
}

size_t teasense_count_finite(const float *values, size_t count) {
    enum { SLICE_SIZE = 1 << 16 }; /* A 32-bit count has as many vector lanes as the values. */
    size_t total = 0;
    for (size_t first = 0; first < count; first += SLICE_SIZE) {
        const size_t stop = count - first < SLICE_SIZE ? count : first + SLICE_SIZE;
        uint32_t finite_count = 0;
        for (size_t i = first; i < stop; i++) finite_count += fabsf(values[i]) < INFINITY;
        total += finite_count;
    }
    return total;
}
