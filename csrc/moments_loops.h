/* From a window's readings to its moments and shape. Each lane is a channel.
 * Compiled once for each vector path: see path.h. */
#ifndef TEASENSE_MOMENTS_LOOPS_H
#define TEASENSE_MOMENTS_LOOPS_H
#include "search_loops.h"

typedef struct {
    float moments[TEASENSE_MOMENT_COUNT][LANES], shape[TEASENSE_SHAPE_BINS][LANES];
} statistics;

/* Returns 0 for a zero denominator (a constant signal). NaN stays NaN. */
INLINE vec divide_or_zero(vec part, vec total) {
    return v_select_le(total, v_broadcast(0.0f), v_broadcast(0.0f), v_div(part, total));
}

/* The skew, squashed into (-1, 1), from the mean square and the mean cube about the mean. */
INLINE vec compute_bounded_skew(vec second, vec third) {
    return divide_or_zero(third, v_mul_add(second, v_sqrt(second), v_abs(third)));
}

/* Computes the statistics of `n` readings, `stride` floats apart. Returns a bit for each lane that has no missing
 * reading. */
static TARGET uint32_t compute_statistics(const float *x, size_t n, size_t stride, statistics *output) {
    /* Sums are taken about the first value, so that a constant channel has no variance at all, and bin by bin,
     * so that a long window loses little to rounding. */
    const vec origin = v_load(x), zero = v_broadcast(0.0f), count = v_broadcast((float)n);
    vec sum = zero, variation = zero, previous = origin, bins[TEASENSE_SHAPE_BINS];
    for (size_t b = 0, i = 0; b < TEASENSE_SHAPE_BINS; b++) {
        const size_t first = i, end = (b + 1) * n / TEASENSE_SHAPE_BINS;
        vec part = zero, bin_variation = zero;
        for (; i < end; i++) {
            const vec value = v_load(x + i * stride);
            part = v_add(part, v_sub(value, origin));
            bin_variation = v_add(bin_variation, v_abs(v_sub(value, previous)));
            previous = value;
        }
        sum = v_add(sum, part);
        variation = v_add(variation, bin_variation);
        bins[b] = end > first ? v_div(part, v_broadcast((float)(int64_t)(end - first)))
                              : v_sub(v_load(x + first * stride), origin);
    }

    /* No reading is further from the mean than the total variation, so in that unit no cube overflows. */
    const vec mean = v_div(sum, count), scale = divide_or_zero(v_broadcast(1.0f), variation);
    vec second = zero, third = zero;
    for (size_t b = 0, i = 0; b < TEASENSE_SHAPE_BINS; b++) {
        vec squares = zero, cubes = zero;
        for (const size_t end = (b + 1) * n / TEASENSE_SHAPE_BINS; i < end; i++) {
            const vec d = v_mul(v_sub(v_sub(v_load(x + i * stride), origin), mean), scale);
            const vec square = v_mul(d, d);
            squares = v_add(squares, square);
            cubes = v_mul_add(square, d, cubes);
        }
        second = v_add(second, squares);
        third = v_add(third, cubes);
        v_store(output->shape[b], v_sub(bins[b], mean));
    }
    second = v_div(second, count);
    v_store(output->moments[TEASENSE_MOMENT_MEAN], v_add(origin, mean));
    v_store(output->moments[TEASENSE_MOMENT_VARIANCE], v_mul(v_mul(second, variation), variation));
    v_store(output->moments[TEASENSE_MOMENT_ROUGHNESS], divide_or_zero(variation, v_broadcast((float)(n - 1))));
    v_store(output->moments[TEASENSE_MOMENT_SKEW], compute_bounded_skew(second, v_div(third, count)));
    return v_mask_le(v_add(v_abs(origin), variation), v_broadcast(TEASENSE_MAX_VALUE));
}

/* Computes the statistics of one channel's non-missing readings, in lane 0. */
static TARGET void compute_present_statistics(const float *x, size_t n, size_t stride, float *scratch,
                                              statistics *output) {
    size_t present_count = 0;
    for (size_t i = 0; i < n; i++) {
        scratch[present_count] = x[i * stride];
        present_count += is_present(x[i * stride]);
    }
    v_store(scratch + present_count, v_broadcast(0.0f));
    if (present_count) {
        compute_statistics(scratch, present_count, 1, output);
    } else {
        for (int m = 0; m < TEASENSE_MOMENT_COUNT; m++) output->moments[m][0] = NAN;
        for (int b = 0; b < TEASENSE_SHAPE_BINS; b++) output->shape[b][0] = NAN;
    }
}

/* Copies rows to contiguous memory, followed by one vector of padding for overlapping loads. */
INLINE void copy_rows(const teasense_cues_rows *rows, int64_t start, int64_t end, float *output) {
    const int64_t boundary = rows->earlier_count, channels = rows->channels;
    const int64_t split = boundary < start ? start : boundary > end ? end : boundary;
    if (start < split) memcpy(output, rows->earlier + start * channels, sizeof *output * (split - start) * channels);
    output += (split - start) * channels;
    if (split < end) /* The source may be `output` itself. */
        memmove(output, rows->later + (split - boundary) * channels, sizeof *output * (end - split) * channels);
    v_store(output + (end - split) * channels, v_broadcast(0.0f));
}

static TARGET void compute_moments(const teasense_cues_rows *rows, const int64_t *edges, size_t window_count,
                                   float *scratch, float *moments, float *shapes) {
    const int channels = rows->channels;
    for (size_t w = 0; w < window_count; w++, edges += 2) {
        const size_t n = (size_t)(edges[1] - edges[0]);
        float *shape = shapes + get_tiled_offset(w, channels * TEASENSE_SHAPE_BINS);
        statistics all_lanes, single_lane;
        uint32_t complete_mask = 0;
        copy_rows(rows, edges[0], edges[1], scratch);
        for (int c = 0; c < channels;
             c++, moments += TEASENSE_MOMENT_COUNT, shape += TEASENSE_SHAPE_BINS * TEASENSE_TILE) {
            const statistics *source = &all_lanes;
            int lane = c % LANES;
            if (!lane) complete_mask = compute_statistics(scratch + c, n, channels, &all_lanes);
            if (!(complete_mask >> lane & 1)) {
                compute_present_statistics(scratch + c, n, channels, scratch + n * channels, &single_lane);
                source = &single_lane, lane = 0;
            }
            for (int m = 0; m < TEASENSE_MOMENT_COUNT; m++) moments[m] = source->moments[m][lane];
            UNROLL for (int b = 0; b < TEASENSE_SHAPE_BINS; b++) shape[b * TEASENSE_TILE] = source->shape[b][lane];
        }
    }
}

#endif
