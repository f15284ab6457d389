/* The cues of an event source. cues/events.py names the columns, in the order in which they are written here. */
#include "path.h"

enum { SENSOR_MEMORY_COUNT = 3, ROOM_MEMORY_COUNT = 2, MEMORY_COUNT = SENSOR_MEMORY_COUNT + ROOM_MEMORY_COUNT };
enum { SENSOR, LAST_EVENT_TIME, START, EVENT_COUNT, PAUSE_S }; /* the fields of `stay` */

static const double DAY_S = 86400, TWO_PI = 6.283185307179586;
/* A duration is scaled as log(1 + duration / unit), to 1 at a day. */
static const float DURATION_UNIT_S = 5, LOG_OF_DAY = 9.757363f;
/* Keeps a decaying count out of the denormal range, where arithmetic is slow. It vanishes in 1 + count. */
static const float DENORMAL_GUARD = 1e-20f;

/* Replaces each x >= 0 by log(1 + x) / 4. Unlike a call of logf, this loop is vectorised. */
static void apply_logarithm(float *x, int count) {
    const int32_t sqrt_half_bits = 0x3F3504F3;
    for (int i = 0; i < count; i++) {
        float mantissa = 1 + x[i];
        int32_t bits;
        memcpy(&bits, &mantissa, sizeof bits);
        const int32_t exponent = (bits - sqrt_half_bits) >> 23;
        bits -= exponent << 23;
        memcpy(&mantissa, &bits, sizeof bits);
        /* log(m) = 2 atanh(s). Since |s| < 0.172, four terms of the series reach the precision of a float. */
        const float s = (mantissa - 1) / (mantissa + 1), s2 = s * s;
        const float series = s * (2 + s2 * (2.0f / 3 + s2 * (2.0f / 5 + s2 * (2.0f / 7))));
        x[i] = 0.25f * ((float)exponent * 0.69314718f + series);
    }
}

static float normalise_duration(double seconds) { return (float)(seconds < DAY_S ? seconds : DAY_S) / DURATION_UNIT_S; }

static float scale_duration(double seconds) { return (float)log(1.0 + normalise_duration(seconds)) / LOG_OF_DAY; }

static void decay_counts(float *counts, int count, float decay) {
    for (int i = 0; i < count; i++) counts[i] = decay * counts[i] + DENORMAL_GUARD;
}

/* A stay lasts from an event in one room until an event in another. */
static void update_stay(const teasense_event_state *state, int sensor, double time) {
    double *stay = state->stay;
    if (isinf(stay[LAST_EVENT_TIME]) || state->rooms[sensor] != state->rooms[(int)stay[SENSOR]])
        stay[START] = time, stay[EVENT_COUNT] = 0, stay[PAUSE_S] = time - stay[LAST_EVENT_TIME];
    stay[SENSOR] = sensor, stay[LAST_EVENT_TIME] = time, stay[EVENT_COUNT] += 1;
}

static void add_events(const teasense_event_state *state, const float *values, double time) {
    const int sensor_count = state->sensor_count;
    for (int sensor = 0, event_count = 0; sensor < sensor_count; sensor++) {
        if (!isfinite(values[sensor])) continue;
        state->held_values[sensor] = values[sensor], state->held_times[sensor] = time;
        for (int i = 0; i < SENSOR_MEMORY_COUNT; i++) state->sensor_counts[i * sensor_count + sensor] += 1;
        for (int i = 0; i < ROOM_MEMORY_COUNT; i++)
            state->room_counts[i * state->room_count + state->rooms[sensor]] += 1;
        if (!event_count++) update_stay(state, sensor, time);
    }
}

/* Returns the position after the last cue written. */
static float *write_cues(const teasense_event_state *state, double time, float *cues) {
    const int sensor_count = state->sensor_count, room_count = state->room_count;
    const double *stay = state->stay;
    const int sensor = (int)stay[SENSOR], room = state->rooms[sensor];
    float *latest = cues + sensor_count, *recencies = latest + sensor_count, *activities = recencies + sensor_count;
    float *here = activities + SENSOR_MEMORY_COUNT * sensor_count, *bustle = here + room_count;
    float *home = bustle + room_count;
    for (int i = 0; i < sensor_count; i++) cues[i] = isnan(state->held_values[i]) ? 0 : state->held_values[i];
    for (int i = 0; i < sensor_count; i++) recencies[i] = normalise_duration(time - state->held_times[i]);
    memset(latest, 0, sensor_count * sizeof *cues);
    memcpy(activities, state->sensor_counts, SENSOR_MEMORY_COUNT * sensor_count * sizeof *cues);
    memset(here, 0, room_count * sizeof *cues);
    memcpy(bustle, state->room_counts, room_count * sizeof *cues);
    apply_logarithm(recencies, (int)(home - recencies));
    for (int i = 0; i < sensor_count; i++) recencies[i] = 1 - recencies[i] * 4 / LOG_OF_DAY;
    latest[sensor] = here[room] = isfinite(stay[LAST_EVENT_TIME]) ? 1.0f : 0.0f;
    home[0] = 2 * scale_duration(time - stay[LAST_EVENT_TIME]), home[1] = 2 * scale_duration(time - stay[START]);
    home[2] = (float)log(stay[EVENT_COUNT]) / 4, home[3] = 1.5f * scale_duration(stay[PAUSE_S]);
    home[4] = logf(1 + state->room_counts[room_count + room]) / 3;
    return home + 5;
}

void teasense_compute_event_cues(const teasense_event_state *state, const float *values, const double *times,
                                 const double *elapsed_s, const double *wall_times, size_t count, size_t first_row,
                                 float *cues, ptrdiff_t stride) {
    const int sensor_count = state->sensor_count, room_count = state->room_count;
    float decays[MEMORY_COUNT] = {0};
    for (size_t row = 0; row < count; row++) {
        if (!row || elapsed_s[row] != elapsed_s[row - 1])
            for (int i = 0; i < MEMORY_COUNT; i++) decays[i] = expf((float)(-elapsed_s[row] / state->memories_s[i]));
        for (int i = 0; i < SENSOR_MEMORY_COUNT; i++)
            decay_counts(state->sensor_counts + i * sensor_count, sensor_count, decays[i]);
        for (int i = 0; i < ROOM_MEMORY_COUNT; i++)
            decay_counts(state->room_counts + i * room_count, room_count, decays[SENSOR_MEMORY_COUNT + i]);
        add_events(state, values + row * sensor_count, times[row]);
        if (row < first_row) continue;
        float *day = write_cues(state, times[row], cues + (row - first_row) * stride);
        if (!wall_times) continue;
        const double angle = (wall_times[row] - DAY_S * floor(wall_times[row] / DAY_S)) * (TWO_PI / DAY_S);
        const double sine = sin(angle), cosine = cos(angle);
        day[0] = (float)sine, day[1] = (float)cosine;
        day[2] = (float)(2 * sine * cosine), day[3] = (float)(1 - 2 * sine * sine);
    }
}

size_t teasense_list_ticks(const double *times, size_t count, double previous_time, double start, double end,
                           double tick_s, double max_silence_s, double *ticks) {
    size_t tick_count = 0;
    for (size_t row = 0; row <= count; row++) {
        const double event_time = row ? times[row - 1] : previous_time;
        const double first = row || start < event_time ? event_time : start;
        double last = row < count ? times[row] : end;
        if (last > event_time + max_silence_s) last = event_time + max_silence_s;
        if (!(last > first)) continue;
        const double first_index = floor(first / tick_s) + 1;
        const size_t length = (size_t)(floor(last / tick_s) - floor(first / tick_s));
        for (size_t i = 0; ticks && i < length; i++) ticks[tick_count + i] = (first_index + (double)i) * tick_s;
        tick_count += length;
    }
    return tick_count;
}

void teasense_insert_ticks(const double *times, const float *values, size_t count, int dim, const double *ticks,
                           size_t tick_count, double *merged_times, float *merged_values, uint8_t *is_tick) {
    for (size_t row = 0, tick = 0; row < count || tick < tick_count; merged_values += dim) {
        /* A tick precedes a simultaneous row, for causality. */
        if ((*is_tick++ = row == count || (tick < tick_count && ticks[tick] <= times[row]))) {
            *merged_times++ = ticks[tick++];
            for (int i = 0; i < dim; i++) merged_values[i] = NAN;
        } else {
            memcpy(merged_values, values + row * dim, dim * sizeof *values);
            *merged_times++ = times[row++];
        }
    }
}
