/* Computes cues from window shapes. Each lane is a window. Compiled once per vector path: see path.h. */
#include "moments_loops.h"

/* Lags in bins. Chosen on recordings of people moving, whose steps take 300 to 700 ms. */
enum { LAG_40_MS = 1, LAG_80_MS = 2, LAG_120_MS = 3, LAG_160_MS = 4, LAG_480_MS = 12 };

typedef vec curve[TEASENSE_SHAPE_BINS];
typedef struct {
    curve x, y, z;
} curve3;

INLINE void load_curve(const float *shapes, int channel, vec *output) {
    for (int t = 0; t < TEASENSE_SHAPE_BINS; t++)
        output[t] = v_load(shapes + (channel * TEASENSE_SHAPE_BINS + t) * TEASENSE_TILE);
}

/* Returns the sum of a[t] * b[t - lag], using two independent accumulators. */
static TARGET vec dot(const vec *a, const vec *b, int lag) {
    vec even = v_broadcast(0.0f), odd = even;
    int t = lag;
    for (; t + 1 < TEASENSE_SHAPE_BINS; t += 2) {
        even = v_mul_add(a[t], b[t - lag], even);
        odd = v_mul_add(a[t + 1], b[t + 1 - lag], odd);
    }
    return v_add(t < TEASENSE_SHAPE_BINS ? v_mul_add(a[t], b[t - lag], even) : even, odd);
}

INLINE vec dot3(const curve3 *a, const curve3 *b, int lag) {
    return v_add(v_add(dot(a->x, b->x, lag), dot(a->y, b->y, lag)), dot(a->z, b->z, lag));
}

INLINE vec norm(const vec *a) { return v_sqrt(dot(a, a, 0)); }

INLINE vec normalise_correlation(vec product, vec norms, int lag) {
    return divide_or_zero(v_mul(product, v_broadcast(TEASENSE_SHAPE_BINS)),
                          v_mul(norms, v_broadcast((float)(TEASENSE_SHAPE_BINS - lag))));
}

INLINE vec compute_lead(vec forwards, vec backwards, vec norms, int lag) {
    return normalise_correlation(v_mul(v_sub(forwards, backwards), v_broadcast(0.5f)), norms, lag);
}

static TARGET void compute_correlations(const float *shapes, int channels, size_t window_count, const int32_t *terms,
                                        int term_count, ptrdiff_t stride, float *cues) {
    for (size_t w = 0; w < window_count; w += LANES) {
        const float *tile = shapes + get_tiled_offset(w, channels * TEASENSE_SHAPE_BINS);
        curve a, b;
        vec norm_a = v_broadcast(0.0f), norm_b = norm_a;
        for (int i = 0; i < term_count; i++) {
            const int32_t *term = terms + 3 * i, lag = term[2];
            if (!i || term[0] != term[-3]) load_curve(tile, term[0], a), norm_a = norm(a);
            if (!i || term[1] != term[-2]) load_curve(tile, term[1], b), norm_b = norm(b);
            const vec forwards = dot(a, b, lag), norms = v_mul(norm_a, norm_b);
            const vec cue = term[0] == term[1] ? normalise_correlation(forwards, norms, lag)
                                               : compute_lead(forwards, dot(b, a, lag), norms, lag);
            scatter(cues + w * stride + i, stride, count_remaining(window_count, w, LANES), cue);
        }
    }
}

/* Splits a triad into its part along `up` and the rest, and writes its TEASENSE_TRIAD_CUES. */
static TARGET void compute_triad_cues(const float *tile, const int32_t *axes, const vec *up, vec *vertical,
                                      curve3 *horizontal, vec *cues) {
    const vec bins = v_broadcast(TEASENSE_SHAPE_BINS);
    load_curve(tile, axes[0], horizontal->x);
    load_curve(tile, axes[1], horizontal->y);
    load_curve(tile, axes[2], horizontal->z);
    for (int t = 0; t < TEASENSE_SHAPE_BINS; t++) {
        vertical[t] =
            v_mul_add(horizontal->z[t], up[2], v_mul_add(horizontal->y[t], up[1], v_mul(horizontal->x[t], up[0])));
        horizontal->x[t] = v_sub(horizontal->x[t], v_mul(vertical[t], up[0]));
        horizontal->y[t] = v_sub(horizontal->y[t], v_mul(vertical[t], up[1]));
        horizontal->z[t] = v_sub(horizontal->z[t], v_mul(vertical[t], up[2]));
    }
    const vec vertical_energy = dot(vertical, vertical, 0),
              total = v_add(vertical_energy, dot3(horizontal, horizontal, 0));
    const vec lagged_product = v_add(dot(vertical, vertical, LAG_480_MS), dot3(horizontal, horizontal, LAG_480_MS));
    const vec variance = v_div(vertical_energy, bins), scale = divide_or_zero(v_broadcast(1.0f), v_sqrt(variance));
    vec cubes = v_broadcast(0.0f);
    for (int t = 0; t < TEASENSE_SHAPE_BINS; t++) {
        const vec standard = v_mul(vertical[t], scale);
        cubes = v_mul_add(v_mul(standard, standard), standard, cubes);
    }
    cues[0] = v_div(total, bins);
    cues[1] = variance;
    cues[2] = v_mul_add(v_broadcast(2.0f), v_sqrt(divide_or_zero(vertical_energy, total)), v_broadcast(-1.0f));
    cues[3] = normalise_correlation(dot(vertical, vertical, LAG_40_MS), vertical_energy, LAG_40_MS);
    cues[4] = normalise_correlation(dot(vertical, vertical, LAG_160_MS), vertical_energy, LAG_160_MS);
    cues[5] = normalise_correlation(lagged_product, total, LAG_480_MS);
    cues[6] = compute_bounded_skew(v_broadcast(1.0f), v_div(cubes, bins));
}

/* Writes the TEASENSE_COUPLING_CUES of an accelerometer, 0, and its gyroscope, 1. */
static TARGET void compute_coupling_cues(const vec *up, const vec *vertical_0, const vec *vertical_1,
                                         const curve3 *horizontal, vec *cues) {
    curve3 tilt; /* up x rotation is the horizontal direction in which the body tilts */
    for (int t = 0; t < TEASENSE_SHAPE_BINS; t++) {
        tilt.x[t] = v_sub(v_mul(up[1], horizontal[1].z[t]), v_mul(up[2], horizontal[1].y[t]));
        tilt.y[t] = v_sub(v_mul(up[2], horizontal[1].x[t]), v_mul(up[0], horizontal[1].z[t]));
        tilt.z[t] = v_sub(v_mul(up[0], horizontal[1].y[t]), v_mul(up[1], horizontal[1].x[t]));
    }
    const vec norms = v_mul(v_sqrt(dot3(horizontal, horizontal, 0)), v_sqrt(dot3(&tilt, &tilt, 0)));
    for (int lag = LAG_80_MS; lag <= LAG_120_MS; lag++)
        *cues++ = compute_lead(dot3(horizontal, &tilt, lag), dot3(&tilt, horizontal, lag), norms, lag);
    *cues = compute_lead(dot(vertical_0, vertical_1, LAG_160_MS), dot(vertical_1, vertical_0, LAG_160_MS),
                         v_mul(norm(vertical_0), norm(vertical_1)), LAG_160_MS);
}

static TARGET void compute_body_cues(const float *moments, const float *shapes, int channels, size_t window_count,
                                     const int32_t *axes, int triad_count, ptrdiff_t stride, float *cues) {
    const int cue_count = 3 + triad_count * TEASENSE_TRIAD_CUES + (triad_count > 1 ? TEASENSE_COUPLING_CUES : 0);
    for (size_t w = 0; w < window_count; w += LANES) {
        const float *tile = shapes + get_tiled_offset(w, channels * TEASENSE_SHAPE_BINS);
        const int lanes = count_remaining(window_count, w, LANES);
        vec up[3], squares = v_broadcast(0.0f), values[3 + 2 * TEASENSE_TRIAD_CUES + TEASENSE_COUPLING_CUES];
        curve vertical[2];
        curve3 horizontal[2];
        for (int i = 0; i < 3; i++) {
            float means[LANES] = {0};
            for (int lane = 0; lane < lanes; lane++)
                means[lane] = moments[((w + lane) * channels + axes[i]) * TEASENSE_MOMENT_COUNT + TEASENSE_MOMENT_MEAN];
            up[i] = v_load(means);
            squares = v_mul_add(up[i], up[i], squares);
        }
        for (int i = 0; i < 3; i++) {
            up[i] = divide_or_zero(up[i], v_sqrt(squares));
            values[i] = v_abs(up[i]);
        }
        for (int k = 0; k < triad_count; k++)
            compute_triad_cues(tile, axes + 3 * k, up, vertical[k], &horizontal[k],
                               values + 3 + k * TEASENSE_TRIAD_CUES);
        if (triad_count > 1)
            compute_coupling_cues(up, vertical[0], vertical[1], horizontal, values + 3 + 2 * TEASENSE_TRIAD_CUES);
        for (int i = 0; i < cue_count; i++) scatter(cues + w * stride + i, stride, lanes, values[i]);
    }
}
