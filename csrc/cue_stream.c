/* Cuts a stream of readings into whole seconds, and computes their cues one tile of windows at a time. */
#include <math.h>
#include <string.h>

#include "teasense.h"

/* Returns the first row from `row` on that belongs to a window after `end`. */
static size_t find_window_stop(const teasense_cues_stream *stream, const double *times, size_t row, size_t count,
                               double end) {
    /* A window seldom has many fewer rows than the previous one, so most rows can be skipped. */
    const size_t guess = row + stream->previous_row_count;
    if (guess > row + 2 && guess - 2 < count && times[guess - 2] + stream->rounding_s < end) row = guess - 2;
    while (row < count && times[row] + stream->rounding_s < end) row++;
    return row;
}

/* Fills `lane` of the tile from the open rows and `count` more. Returns whether any channel has a value. */
static int measure_window(teasense_cues_stream *stream, const float *values, size_t count, double end, size_t lane) {
    const teasense_cues_rows rows = {stream->channels, (int64_t)stream->open_count, stream->open_values, values};
    const int64_t edges[] = {0, (int64_t)(stream->open_count + count)};
    float *moments = stream->moments + lane * stream->channels * TEASENSE_MOMENT_COUNT;
    teasense_compute_moments(stream->path, &rows, edges, 1, stream->scratch, moments, stream->shapes + lane);
    float *means = moments + TEASENSE_MOMENT_MEAN;
    int channel = 0;
    while (channel < stream->channels && isnan(means[channel * TEASENSE_MOMENT_COUNT])) channel++;
    if (channel == stream->channels) return 0;
    for (int i = 0; i < stream->slow_count; i++) {
        float *mean = means + stream->slow_columns[i] * TEASENSE_MOMENT_COUNT;
        double age_s;
        teasense_hold_samples(mean, &end, 1, 1, stream->timeouts_s + i, stream->held_values + i, stream->held_times + i,
                              mean, &age_s);
    }
    return 1;
}

static void compute_tile(const teasense_cues_stream *stream, size_t count, size_t stop, float *cues) {
    teasense_compute_cues(stream->path, stream->families, stream->family_count, stream->moments, stream->shapes,
                          stream->channels, count, stream->cue_count, cues + (stop - count) * stream->cue_count);
}

size_t teasense_extract_cues(teasense_cues_stream *stream, const double *times, const float *values, size_t count,
                             double now, size_t capacity, double *ends, float *cues) {
    size_t row = stream->row_count, window_count = stream->window_count, lane = 0, required_count = 0;
    while (stream->open_count || row < count) {
        const double start = stream->open_count ? stream->open_times[0] : times[row];
        const double end = floor(start + stream->rounding_s) + 1;
        const size_t stop = find_window_stop(stream, times, row + !stream->open_count, count, end);
        const float *later = values + row * stream->channels;
        if (stream->open_count + stop - row > stream->row_capacity) {
            required_count = stream->open_count + stop - row;
            break;
        }
        if (!(end <= now) || window_count == capacity) {
            memcpy(stream->open_times + stream->open_count, times + row, (stop - row) * sizeof *times);
            memcpy(stream->open_values + stream->open_count * stream->channels, later,
                   (stop - row) * stream->channels * sizeof *later);
            stream->open_count += stop - row;
            break;
        }
        const double last = stop > row ? times[stop - 1] : stream->open_times[stream->open_count - 1];
        if (last - start >= stream->min_span_s && measure_window(stream, later, stop - row, end, lane)) {
            ends[capacity + window_count] = end - stream->last_end > 1 ? INFINITY : end - stream->last_end;
            ends[window_count++] = stream->last_end = end;
            if (++lane == TEASENSE_TILE) compute_tile(stream, lane, window_count, cues), lane = 0;
        }
        stream->previous_row_count = stream->open_count + stop - row;
        stream->open_count = 0;
        row = stop;
    }
    if (lane) compute_tile(stream, lane, window_count, cues);
    stream->row_count = row, stream->window_count = window_count;
    return required_count;
}
