/* Tracks each cue's range and largest step on a three-window running median, which rejects single spikes. It uses
 * doubles, which the compiler vectorises for each path: see path.h. */

/* Tolerated staleness of the scale in use. Each update costs a pass over the maps. */
static const double RESPONSIVENESS_TOLERANCE = 0.1, MAX_RANGE_RATIO = 2;

/* An unset (NaN) `a` yields `b`. */
INLINE double min_double(double a, double b) { return a < b ? a : b; }
INLINE double max_double(double a, double b) { return a > b ? a : b; }

INLINE void push_value(const teasense_scaling_table *t, int d) {
    t->last_2[d] = t->last_1[d];
    t->last_1[d] = t->row[d];
}

/* Processes a value that has two predecessors. Returns whether it makes the scale stale. */
INLINE int64_t track_cue(const teasense_scaling_table *t, int d, double decay) {
    const double a = t->last_1[d], b = t->last_2[d];
    const double median = max_double(min_double(a, b), min_double(max_double(a, b), t->row[d]));
    const double largest_step = max_double(fabs(median - t->median_3[d]), t->max_step[d] * (1 - decay));
    const double observed_low = min_double(t->observed_low[d] + (median - t->observed_low[d]) * decay, median);
    const double observed_high = max_double(t->observed_high[d] + (median - t->observed_high[d]) * decay, median);
    const double run_low = min_double(t->run_low[d] + (median - t->run_low[d]) * decay, median);
    const double run_high = max_double(t->run_high[d] + (median - t->run_high[d]) * decay, median);
    const double max_run_span = max_double(t->max_run_span[d] * (1 - decay), run_high - run_low);
    /* Change across a gap is unobserved, so only the range covered between gaps can count as drift. */
    const double responsiveness = max_run_span > 0 ? largest_step / max_run_span : 1;
    const double required_span =
        max_double(t->labelled_high[d], observed_high) - min_double(t->labelled_low[d], observed_low);
    const double low = t->low[d], high = t->high[d], staleness = fabs(responsiveness - t->responsiveness[d]);

    push_value(t, d);
    t->median_3[d] = t->median_2[d], t->median_2[d] = t->median_1[d], t->median_1[d] = median;
    t->observed_low[d] = observed_low, t->observed_high[d] = observed_high;
    t->run_low[d] = run_low, t->run_high[d] = run_high;
    t->max_step[d] = largest_step, t->max_run_span[d] = max_run_span, t->current_responsiveness[d] = responsiveness;
    const int is_inside = (median >= low) & (median <= high);
    return (is_inside ^ 1) | (required_span * MAX_RANGE_RATIO < high - low) | (staleness > RESPONSIVENESS_TOLERANCE);
}

static TARGET size_t track_ranges(const teasense_scaling_table *shared, const float *x, size_t count, ptrdiff_t stride,
                                  const double *elapsed_s, int *is_stale) {
    const teasense_scaling_table table = *shared, *t = &table; /* a copy, which no store can alias */
    int64_t stale = 0;
    size_t row = 0;
    for (; row < count && !stale; row++) {
        const int is_gap = isinf(elapsed_s[row]);
        const double decay = is_gap ? 0 : min_double(elapsed_s[row] / t->time_constant_s, 1);
        int has_missing = 0;
        for (int d = 0; is_gap && d < t->dim; d++) {
            t->last_1[d] = t->last_2[d] = t->median_1[d] = t->median_2[d] = t->median_3[d] = NAN;
            t->run_low[d] = t->run_high[d] = NAN;
        }
        for (int d = 0; d < t->dim; d++) t->row[d] = x[(ptrdiff_t)row * stride + t->columns[d]];
        INDEPENDENT for (int d = 0; d < t->dim; d++) {
            t->row[d] = clip_float(t->row[d], t->floor[d], t->ceiling[d]);
            has_missing |= isnan(t->row[d] + t->last_2[d]);
        }
        if (!has_missing) {
            INDEPENDENT for (int d = 0; d < t->dim; d++) stale |= track_cue(t, d, decay);
            continue;
        }
        for (int d = 0; d < t->dim; d++) {
            if (isnan(t->row[d])) continue;
            if (isnan(t->last_2[d])) push_value(t, d);
            else stale |= track_cue(t, d, decay);
        }
    }
    *is_stale = (int)stale;
    return row;
}
