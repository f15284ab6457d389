/* Derives the scale in use from the tracked ranges. The tracking is in scaling_loops.h. */
#include "path.h"

/* Writes the limits to which the values of tracked cue `d` are clipped. */
static void compute_limits(const teasense_scaling_table *t, const teasense_scale *scale, int d, double limits[2]) {
    const double margin = scale->max_widening * (t->labelled_high[d] - t->labelled_low[d]);
    limits[0] = margin > 0 ? t->labelled_low[d] - margin : -TEASENSE_MAX_VALUE;
    limits[1] = margin > 0 ? t->labelled_high[d] + margin : TEASENSE_MAX_VALUE;
}

void teasense_update_transform(const teasense_scaling_table *t, const teasense_scale *scale) {
    for (int column = 0; column < scale->cue_count; column++) scale->gain[column] = 1, scale->offset[column] = 0;
    for (int d = 0; d < t->dim; d++) {
        const int column = t->columns[d];
        const double old_low = scale->low[column], old_span = scale->span[column];
        const double min_span = scale->min_relative_span * fabs(t->low[d]) + scale->min_span;
        const double span = t->high[d] - t->low[d] < min_span ? min_span : t->high[d] - t->low[d];
        const double low = (float)((t->low[d] + t->high[d] - span) / 2);
        double limits[2];
        compute_limits(t, scale, d, limits);
        t->floor[d] = (float)limits[0], t->ceiling[d] = (float)limits[1];
        scale->low[column] = low, scale->span[column] = span, scale->responsiveness[column] = t->responsiveness[d];
        if (isfinite(old_low)) scale->gain[column] = old_span / span, scale->offset[column] = (old_low - low) / span;
    }
    for (int column = 0; column < scale->cue_count; column++) {
        scale->float_low[column] = (float)scale->low[column];
        scale->float_gain[column] = (float)(1 / scale->span[column]);
    }
}

static void refit_ranges(const teasense_scaling_table *t, const teasense_scale *scale) {
    for (int d = 0; d < t->dim; d++) {
        const double low = fmin(t->observed_low[d], t->labelled_low[d]);
        const double high = fmax(t->observed_high[d], t->labelled_high[d]);
        if (t->low[d] <= low && high <= t->high[d] && t->high[d] - t->low[d] <= 2 * (high - low)) continue;
        t->low[d] = low - scale->margin * (high - low), t->high[d] = high + scale->margin * (high - low);
    }
    teasense_update_transform(t, scale);
}

void teasense_update_scale(const teasense_scaling_table *t, const teasense_scale *scale) {
    for (int d = 0; d < t->dim; d++) {
        t->responsiveness[d] = t->current_responsiveness[d];
        scale->observed_span[t->columns[d]] = fmax(t->observed_high[d] - t->observed_low[d], 0);
    }
    refit_ranges(t, scale);
}

/* NaN stays NaN. */
static double clip_double(double value, const double limits[2]) {
    return value < limits[0] ? limits[0] : value > limits[1] ? limits[1] : value;
}

void teasense_extend_ranges(const teasense_scaling_table *t, const teasense_scale *scale, const float *low,
                            const float *high) {
    for (int d = 0; d < t->dim; d++) {
        double limits[2];
        t->labelled_low[d] = fmin(t->labelled_low[d], low[t->columns[d]]);
        t->labelled_high[d] = fmax(t->labelled_high[d], high[t->columns[d]]);
        compute_limits(t, scale, d, limits);
        t->observed_low[d] = clip_double(t->observed_low[d], limits);
        t->observed_high[d] = clip_double(t->observed_high[d], limits);
    }
    refit_ranges(t, scale);
}
