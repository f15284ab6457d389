/* The search for the first change point after a label: see learning/continuation.py.
 *
 * Distances are computed a window at a time, as the search advances. Adjacent windows are correlated, so they are not
 * neighbours. */
#include "path.h"

typedef struct {
    const teasense_continuation *parameters;
    const float *points;
    int count, dim, label_count, measured_count;
    float *earlier; /* [i][j], for j < i: the distance from window i to the nearest of windows 0 to j */
    float *later;   /* [i]: to the nearest of the next `horizon_count - 1` windows */
    float *own;     /* [i]: to the nearest earlier window; in the label, to the nearest of the label */
} search_state;

static float min_float(float a, float b) { return a < b ? a : b; }

/* Extends the tables to the windows before `stop`. */
static void measure_windows(search_state *s, int stop) {
    for (; s->measured_count < min_int(stop, s->count); s->measured_count++) {
        const int i = s->measured_count;
        float *row = s->earlier + (size_t)i * s->count, minimum = INFINITY;
        for (int j = 0; j < i - 1; j++) row[j] = 0;
        for (int d = 0; d < s->dim; d++) {
            const float *values = s->points + (size_t)d * s->count, value = values[i];
            INDEPENDENT for (int j = 0; j < i - 1; j++) row[j] += (values[j] - value) * (values[j] - value);
        }
        for (int j = 0; j < i - 1; j++) {
            if (i - j < s->parameters->horizon_count) s->later[j] = min_float(s->later[j], row[j]);
            if (i < s->label_count) s->own[j] = min_float(s->own[j], row[j]);
            row[j] = minimum = min_float(minimum, row[j]);
        }
        if (i) row[i - 1] = minimum;
        s->own[i] = minimum, s->later[i] = INFINITY;
    }
}

/* Returns the mean log ratio of the distances from the windows after `cut` to earlier and to later windows. */
static double score_cut(const search_state *s, int cut, double floor) {
    const double threshold = s->parameters->change_threshold;
    double sum = 0;
    int valid_count = 0;
    for (int i = cut; i < min_int(cut + s->parameters->horizon_count, s->count); i++) {
        if (isinf(s->later[i])) continue;
        const double ratio = log((s->earlier[(size_t)i * s->count + cut - 1] + floor) / (s->later[i] + floor));
        sum += fmin(fmax(ratio, -threshold), 3 * threshold), valid_count++;
    }
    return sum / max_int(valid_count, 1);
}

/* A transition is too short for the horizon, but has two consecutive outliers. */
static int is_transition(const search_state *s, const uint8_t *is_novel, int cut, double limit) {
    const int next = min_int(cut + 1, s->count - 1);
    const float *lagged = s->earlier + max_int(cut - s->parameters->outlier_lag_count, s->label_count) - 1;
    return min_float(lagged[(size_t)cut * s->count], lagged[(size_t)next * s->count]) > limit ||
           (is_novel[cut] && is_novel[next]);
}

int teasense_find_change_point(const teasense_continuation *parameters, const float *points, int count, int dim,
                               int label_count, const uint8_t *is_novel, double floor, float *scratch) {
    search_state s = {parameters, points, count, dim, label_count, 0, scratch + 2 * count, scratch + count, scratch};
    int change = count, transition = count, stop = count;
    double own_sum = 0, best_score = parameters->change_threshold;
    measure_windows(&s, label_count);
    for (int i = 0; i < label_count; i++) own_sum += s.own[i];
    for (int cut = label_count; cut < stop; own_sum += s.own[cut++]) {
        measure_windows(&s, cut + 2 * parameters->horizon_count);
        const double score = score_cut(&s, cut, floor);
        if (score > best_score) { /* The change point is the best cut within a horizon of the first one. */
            if (change == count) stop = min_int(cut + parameters->horizon_count, count);
            change = cut, best_score = score;
        }
        if (transition == count && is_transition(&s, is_novel, cut, parameters->outlier_ratio * own_sum / cut + floor))
            transition = cut;
        if (transition < count && change == count) break;
    }
    return min_int(change, transition);
}
