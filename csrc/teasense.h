/* The kernel: hot loops only. No allocation, no I/O, no global state; callers own every buffer.
 * This header is also the cffi cdef, so it holds declarations and nothing else. */
#ifndef TEASENSE_H
#define TEASENSE_H

#include <stddef.h>
#include <stdint.h>

enum { TEASENSE_MAX_PAYLOAD_SIZE = 8192, TEASENSE_CRC_SLICES = 16 };

/* Writes the offsets of the complete frames with a valid CRC in `data` to `starts`, at most `capacity`, and returns
 * their count. `*consumed` is the offset for the next scan; `*damaged` counts rejected frames. `crc_table` has
 * TEASENSE_CRC_SLICES x 256 entries. */
size_t teasense_scan_frames(const uint8_t *data, size_t size, const uint32_t *crc_table, int64_t *starts,
                            size_t capacity, size_t *consumed, size_t *damaged);

/* Writes `fields`, [field][frame], for the valid frames at `starts`: the payload's offset and size, the frame's end, its
 * kind, sequence number and tick, then the payload's first 16-bit words, or -1 for each that it lacks. */
enum { TEASENSE_FRAME_HEADER_FIELDS = 6, TEASENSE_FRAME_PREFIX_WORDS = 3 };
void teasense_read_frame_fields(const uint8_t *data, const int64_t *starts, size_t count, int64_t *fields);

/* A board's channels. Those that are due repeat every `cycle` ticks. */
typedef struct {
    int channels, cycle;
    const uint8_t *due;            /* [cycle][channel] */
    const float *scales, *offsets; /* each channel's, repeated to TEASENSE_MAX_PAYLOAD_SIZE / 2 entries */
} teasense_samples_layout;

/* Frame i has the samples of `counts[i]` ticks from tick `phases[i]` of the cycle, at `data + starts[i]`. Writes
 * [tick][channel] readings, NaN where there is none, and adds each channel's failures to `missing_counts`. */
void teasense_unpack_samples(const teasense_samples_layout *layout, const uint8_t *data, size_t frames,
                             const int64_t *starts, const int64_t *phases, const int64_t *counts, float *values,
                             int64_t *missing_counts);
size_t teasense_count_finite(const float *values, size_t count);

/* State of the mapping from board time to host time, after the latest frame. */
typedef struct {
    int is_streaming;                 /* 0: the next frame's ticks are unrelated to earlier ones */
    int is_late;                      /* all frames since `late_since_us` were far above the envelope */
    int64_t next_tick, elapsed_ticks; /* as the board counts, and without wrapping */
    int64_t arrival_us, end_us, late_since_us, streamed_us, envelope_us, offset_us;
} teasense_timing_base;

typedef struct {
    int64_t start_us, end_us, steps_back; /* on the host's clock, which may have stepped back before the frame */
    int64_t arrival_us, lag_us, is_discontinuous; /* working space */
} teasense_timing_frame;

/* Frame i covers `counts[i]` ticks from `ticks[i]`, and came with the first of the reads (at least one) that ends
 * at or after `frame_ends[i]`. Writes `count` frames. */
void teasense_timestamp_frames(teasense_timing_base *base, double tick_hz, size_t count, const int64_t *ticks,
                               const int64_t *counts, const int64_t *frame_ends, size_t read_count,
                               const int64_t *read_ends, const double *arrivals, teasense_timing_frame *frames);
/* Writes the time of every tick of every frame, in seconds. */
void teasense_timestamp_ticks(const teasense_timing_frame *frames, size_t count, const int64_t *counts, double *times);

/* A record's description and data have 4 MiB each at most: four seconds of a full-speed USB link. */
enum { TEASENSE_CAPTURE_HEAD_SIZE = 17, TEASENSE_CAPTURE_MAX_PART_SIZE = 4194304 };
enum { TEASENSE_CAPTURE_VALID, TEASENSE_CAPTURE_DAMAGED, TEASENSE_CAPTURE_TRUNCATED };

typedef struct {
    int64_t kind, description, data, end; /* offsets; `end` lies beyond the bytes if the record was cut off */
} teasense_capture_record;

typedef struct {
    size_t consumed, required_size; /* offset for the next scan, and the bytes that it needs */
    size_t damaged_count;           /* damaged regions that a valid record has followed */
    int region_status;              /* TEASENSE_CAPTURE_* status of the bytes after the last valid record */
    int64_t scan_budget_bytes;      /* decreases by the size of each failed CRC check; the scan stops below 0 */
} teasense_capture_search;

/* Finds the records with a valid CRC in `data` and returns their count. `is_last` marks the end of the file. `records`
 * has size / TEASENSE_CAPTURE_HEAD_SIZE entries. */
size_t teasense_scan_capture(teasense_capture_search *search, const uint8_t *data, size_t size, int is_last,
                             const uint32_t *crc_table, teasense_capture_record *records);

/* Vector paths, slowest first. Every function that takes one requires `teasense_is_path_available`. */
enum { TEASENSE_PATH_PLAIN, TEASENSE_PATH_SSE2, TEASENSE_PATH_NEON, TEASENSE_PATH_AVX2, TEASENSE_PATH_AVX512 };
int teasense_is_path_available(int path);

/* Vectors are stored in tiles, as [tile][dimension][TEASENSE_TILE], so that one SIMD register holds one dimension of
 * several units on every path. "Padded" below is a count rounded up to whole tiles. */
#ifndef TEASENSE_TILE
enum { TEASENSE_TILE = 32 };
#endif

/* Values beyond this magnitude count as missing, like NaN: a sum of their squares could overflow. */
extern const float TEASENSE_MAX_VALUE;

/* A self-organising map; recurrent if it has a memory. */
typedef struct {
    int path, rows, cols, dim;
    int64_t steps;
    double gamma_start, gamma_floor, sigma_start, sigma_floor, half_life_steps;
    float alpha;
    float *weights;               /* tiles */
    float *memory;                /* tiles, or NULL */
    const uint8_t *pinned;        /* padded units; not zero: the unit never moves */
    const float *padding_penalty; /* padded units: 0 for a unit, infinity for padding, which must never win */
    /* Working space. */
    float *neighbourhood_weights; /* 2 * ((2 * rows + 1) * cols + TEASENSE_TILE), zeroed */
    float *gaussian;              /* 2 * max(rows, cols) + TEASENSE_TILE, zeroed */
    float *sample;                /* dim */
    int64_t stage;                /* schedule stage of `neighbourhood_weights`, `gamma` and `radius`; initially -1 */
    float gamma;
    int radius;
    const float *columns; /* padded units: each one's column */
} teasense_som_map;

/* `x` has `count` rows, `stride` floats apart. `alphas` is NULL or has one entry a row.
 * With `frozen`, only the memory changes. */
void teasense_learn_som(teasense_som_map *map, const float *x, size_t count, ptrdiff_t stride, const float *alphas,
                        int frozen, int32_t *winners);
int32_t teasense_learn_som_sample(teasense_som_map *map, const double *x);
void teasense_find_som_winners(teasense_som_map *map, const float *x, size_t count, ptrdiff_t stride, int32_t *winners);
/* Clips each weight to `low` and `high`, then applies `gain` and `offset`; a memory takes the gain alone. Each has
 * `dim` entries. Returns 0, and changes nothing, unless all results lie within `limit` of zero. */
int teasense_rescale_som(teasense_som_map *map, const float *gain, const float *offset, const float *low,
                         const float *high, float limit);

typedef struct {
    teasense_som_map *map;
    int first_column;
    double memory_s; /* above zero for a recurrent map */
} teasense_layer;

/* Maps that each take consecutive columns of rows of `dim` floats. */
typedef struct {
    int layer_count, dim;
    const teasense_layer *layers;
    float minimum, maximum, max_weight; /* of a scaled value, and the magnitude that no weight may exceed */
} teasense_hierarchy;

/* Writes `winners`, [layer][row]. `alphas` is working space of `count` floats. */
void teasense_learn_layers(const teasense_hierarchy *hierarchy, const float *x, size_t count, const double *elapsed_s,
                           int frozen, float *alphas, int32_t *winners);
/* Replaces the columns of each recurrent map by their moving average, which `memory` carries between blocks. */
void teasense_smooth_layers(const teasense_hierarchy *hierarchy, float *x, size_t count, const double *elapsed_s,
                            float *memory);
/* Applies `gain` and `offset` to the maps and `memory`, clipped where a gain is above 1. Returns whether any column
 * changes, or -1 if a weight would exceed its limit. `scratch` has 4 * dim floats. */
int teasense_rescale_layers(const teasense_hierarchy *hierarchy, const double *gain, const double *offset,
                            float *memory, float *scratch);

/* For each row of `x` in turn, pins the nearest unit that is not pinned, and sets its weights to the row's values that
 * are present. At least `count` units must be free. `pinned` is the map's own array, and `penalties` is working space
 * for the padded units. */
void teasense_pin_nearest_units(const teasense_som_map *map, const float *x, size_t count, ptrdiff_t stride,
                                uint8_t *pinned, float *penalties, int32_t *units);

/* Writes the mean and variance of each column's finite values, [group][dim], for consecutive groups of `sizes` rows.
 * Both are NaN if there is no such value. `counts` is working space of `dim` entries. */
void teasense_compute_group_moments(const double *x, const int32_t *sizes, int group_count, int dim, double *counts,
                                    double *means, double *variances);

/* For each of `count` episodes of `length` rows, multiplied by `gains`, writes the mean row, the total variance, and
 * that variance as estimated from consecutive rows. The totals omit a column that has a NaN. */
void teasense_measure_episodes(const float *x, size_t count, int length, int dim, const double *gains, double *means,
                               double *variances, double *noises);

/* Fields of `ContinuationParameters`. */
typedef struct {
    int horizon_count, outlier_lag_count;
    double change_threshold, outlier_ratio;
} teasense_continuation;

/* Returns the index of the first window after the change point, or `count`. `points` is [dim][count], and its first
 * `label_count` windows, 1 to `count`, are labelled. `floor` is added to squared distances. `scratch` has
 * count * (count + 2) floats. */
int teasense_find_change_point(const teasense_continuation *parameters, const float *points, int count, int dim,
                               int label_count, const uint8_t *is_novel, double floor, float *scratch);

/* Adds each of the `count` rows of `x` to the row of `sums` that `groups` gives. Both have `dim` columns. */
void teasense_sum_groups(const float *x, size_t count, int dim, const int32_t *groups, float *sums);

typedef struct {
    int path, size, dim;
    const float *vectors;         /* tiles, already multiplied by the gains */
    const float *gains;           /* dim */
    const float *padding_penalty; /* padded size, as in teasense_som_map */
} teasense_knn_codebook;

/* Writes the `k` (1 to size) nearest vectors of each row, nearest first, and their squared distances.
 * Working space: `scratch` has 2 * (padded size + dim) entries, and `keys` has padded size + k + 1. */
void teasense_find_nearest(const teasense_knn_codebook *codebook, const float *x, size_t count, ptrdiff_t stride, int k,
                           float *scratch, uint64_t *keys, int32_t *indices, float *distances);

/* Prototypes in groups: one per context, then optionally one of novelty prototypes. */
typedef struct teasense_knn_prototypes {
    int path, dim, k, context_count, group_count;
    int has_missing;                   /* whether any value of `vectors` is missing */
    const int32_t *starts;             /* group_count + 1: first vector of each group; none is empty */
    const float *vectors;              /* [vector][dim], already multiplied by the gains */
    const float *gains;                /* dim */
    const float *missing_costs;        /* dim: the squared distance to a value that a vector lacks */
    const float *variance_fractions;   /* dim: each dimension's fraction of a rejection threshold */
    const float *rejection_thresholds; /* per context: distance of `unknown` when it is the nearest */
    float novelty_distance_factor;
    /* If not NULL, this replaces `vectors`: it returns up to TEASENSE_PROTOTYPE_BATCH of `group`, from `first`. */
    const float *(*decode_vectors)(const struct teasense_knn_prototypes *prototypes, int group, int first);
} teasense_knn_prototypes;

enum { TEASENSE_VOTE_EXPONENT = 7, TEASENSE_PROTOTYPE_BATCH = 4 };

/* Writes [row][1 + context_count] distances, `unknown` first: the mean squared distance to a group's k nearest vectors.
 * With `as_votes`, writes (minimum distance / distance)^TEASENSE_VOTE_EXPONENT instead. `scratch` has TEASENSE_TILE *
 * (2 * dim + k + 1 + group_count) floats. */
void teasense_score_contexts(const teasense_knn_prototypes *prototypes, const float *x, size_t count, ptrdiff_t stride,
                             int as_votes, float *scratch, float *scores);

/* Writes the context with the most votes, counted from 0, for each row of [1 + context_count] `votes`. */
void teasense_select_contexts(const float *votes, size_t count, int context_count, int32_t *contexts);

/* Writes each row's mean squared distance to the k nearest vectors of `prototypes[contexts[row]]`, divided by
 * `threshold`. Each of `prototypes` has one group, and the same `dim` and `k`. `scratch` is as above. */
void teasense_score_novelty(const teasense_knn_prototypes *prototypes, const float *x, size_t count, ptrdiff_t stride,
                            const int32_t *contexts, float threshold, float *scratch, float *scores);

/* A window's shape is its mean in each of TEASENSE_SHAPE_BINS equal parts, less the window's mean. That makes the cues
 * built on it the same at any rate, and their cost too. One bin is 40 ms. */
enum { TEASENSE_SHAPE_BINS = 25 };
enum {
    TEASENSE_MOMENT_MEAN,
    TEASENSE_MOMENT_VARIANCE,
    TEASENSE_MOMENT_ROUGHNESS,
    TEASENSE_MOMENT_SKEW,
    TEASENSE_MOMENT_COUNT
};

/* Rows of readings, numbered through `earlier` and on through `later`, so that a block need not be copied. */
typedef struct {
    int channels;
    int64_t earlier_count;
    const float *earlier, *later;
} teasense_cues_rows;

/* Writes [window][channel][TEASENSE_MOMENT_COUNT], and each window's [channel][TEASENSE_SHAPE_BINS] as a vector in
 * tiles: NaN for a channel with no usable value. `scratch` has (channels + 1) * the longest window's rows +
 * TEASENSE_TILE floats. For a single window, it may be the buffer whose start holds the rows. */
void teasense_compute_moments(int path, const teasense_cues_rows *rows, const int64_t *edges, size_t window_count,
                              float *scratch, float *moments, float *shapes);

enum {
    /* Each argument is an index into a window's [channel][TEASENSE_MOMENT_COUNT]. */
    TEASENSE_FAMILY_MOMENTS,
    /* Each three arguments are (a, b, lag). With a = b the cue is the autocorrelation of that channel's shape, and
     * otherwise how much b leads a: half the difference of the two lagged correlations. */
    TEASENSE_FAMILY_CORRELATIONS,
    /* A body's rotation-invariant cues. The arguments are the channels of one or two triads, and "up" is the mean of
     * the first. Gives three tilts (not invariant), TEASENSE_TRIAD_CUES per triad, then TEASENSE_COUPLING_CUES if
     * there are two. */
    TEASENSE_FAMILY_BODY
};
enum { TEASENSE_TRIAD_CUES = 7, TEASENSE_COUPLING_CUES = 3 };

typedef struct {
    int operation; /* TEASENSE_FAMILY_* */
    int cue_count, argument_count;
    const int32_t *arguments;
} teasense_cues_family;

/* Writes the cues of all families side by side, in rows that are `stride` floats apart. */
void teasense_compute_cues(int path, const teasense_cues_family *families, int family_count, const float *moments,
                           const float *shapes, int channels, size_t window_count, ptrdiff_t stride, float *cues);

/* The state of a sampled source between blocks: the rows of the second that has not ended yet. */
typedef struct {
    int path, channels, family_count, cue_count;
    const teasense_cues_family *families;
    double rounding_s; /* A time counts as this much later. */
    double min_span_s; /* A second whose readings span less gives no window. */
    double last_end;   /* of the latest window */
    /* The channels whose means are held, and their state as in `teasense_hold_samples`. */
    int slow_count;
    const int32_t *slow_columns;
    const double *timeouts_s;
    float *held_values;
    double *held_times;
    size_t open_count, row_capacity, previous_row_count;
    double *open_times; /* row_capacity */
    float *open_values; /* row_capacity * channels */
    /* As in `teasense_compute_moments`, for TEASENSE_TILE windows of `row_capacity` rows. */
    float *scratch, *moments, *shapes;
    size_t row_count, window_count; /* Of the current block, consumed and written so far: the caller zeroes them. */
} teasense_cues_stream;

/* Consumes `count` rows at rising `times`, and writes the windows that have ended by `now` and have a value: at most
 * `capacity`, which must suffice. `ends` receives their ends, and from `ends[capacity]` on the time since the previous
 * window, or infinity after a gap. Returns 0, or the `row_capacity` with which the call must be repeated. */
size_t teasense_extract_cues(teasense_cues_stream *stream, const double *times, const float *values, size_t count,
                             double now, size_t capacity, double *ends, float *cues);

/* Counts, for each channel, the consecutive rows of `cues` that repeat the previous row's mean with no variance.
 * `columns` has each channel's mean and variance column; the latter may be -1. `last_means` and `last_run_lengths`
 * carry the state between blocks. Writes [row][channel] `means` and `run_lengths`. */
void teasense_count_constant_runs(const float *cues, size_t count, ptrdiff_t stride, const int32_t *columns,
                                  int channels, float *last_means, int64_t *last_run_lengths, float *means,
                                  int64_t *run_lengths);

typedef struct {
    int64_t min_run_length, min_common_run_length; /* of this channel, and of every channel */
    int64_t is_zero_valid;                         /* a mean of 0 is never stuck */
} teasense_stuck_rule;

/* Writes [row][channel]: whether the channel meets its rule. */
void teasense_find_stuck_channels(const teasense_stuck_rule *rules, int channels, const float *means,
                                  const int64_t *run_lengths, size_t count, uint8_t *is_stuck);

/* Row by row, y = decay * y + gain * x, written over x. A missing x stays missing, and y restarts after it. */
void teasense_smooth_exponentially(float *x, size_t count, int dim, const float *decay, const float *gain, float *y);

/* Filters novelty `scores` in place. `*level` approaches each score, capped at `max_input`, by the fraction
 * `rise_rate` when rising, and at once when falling or after a gap (infinite `elapsed_s`). The output is the level;
 * above 1 it is multiplied by the factor by which the score exceeds the cap. */
void teasense_filter_novelty(float *scores, const double *elapsed_s, size_t count, float rise_rate, float max_input,
                             float *level);

/* Replaces each decision whose filtered novelty score is above 1 by `unknown`, and its confidence. */
void teasense_reject_novel(const float *scores, size_t count, int32_t *decisions, float *confidences);

/* Writes each channel's latest finite value to `output`, and its age to `ages_s`. A value that is older than its entry
 * of `timeouts_s`, which may be NULL, is NaN. `last` and `last_times`, of `dim` entries, carry the state between
 * blocks. */
void teasense_hold_samples(const float *x, const double *times, size_t count, int dim, const double *timeouts_s,
                           float *last, double *last_times, float *output, double *ages_s);

/* State of the range tracker: each array has one entry per tracked cue. NaN means unset. */
typedef struct {
    int path, dim;
    const int32_t *columns; /* of the cues, in a row */
    double time_constant_s; /* of the observed range's shrinking */
    double *low, *high;     /* the range that is in use */
    double *responsiveness; /* the value in use; `current_responsiveness` is the latest */
    double *current_responsiveness, *observed_low, *observed_high, *max_step;
    double *run_low, *run_high, *max_run_span; /* the range since the last gap, and the widest such range */
    double *labelled_low, *labelled_high;      /* the range stays at least this wide */
    double *last_1, *last_2, *median_1, *median_2, *median_3; /* delayed by 1 to 3 rows */
    float *floor, *ceiling;                                   /* values are clipped to these */
    float *row;                                               /* working space */
} teasense_scaling_table;

/* Tracks the rows of x until one makes the scale in use stale. Returns the rows consumed, including that one, and sets
 * `*is_stale`. An infinite `elapsed_s` marks a gap. */
size_t teasense_track_ranges(const teasense_scaling_table *table, const float *x, size_t count, ptrdiff_t stride,
                             const double *elapsed_s, int *is_stale);

/* The scale in use. Each array has one entry per cue, tracked or not. */
typedef struct {
    int cue_count;
    double margin, max_widening, min_relative_span, min_span; /* see scaling.py */
    double *low, *span, *observed_span, *responsiveness;
    float *float_low, *float_gain; /* the arguments of teasense_apply_scaling */
    double *gain, *offset;         /* of the latest change: new scaled value = old one * gain + offset */
} teasense_scale;

/* Derives `scale`, and the table's `floor` and `ceiling`, from the table's ranges. */
void teasense_update_transform(const teasense_scaling_table *table, const teasense_scale *scale);
/* Refits each range that is stale, and then the transform. */
void teasense_update_scale(const teasense_scaling_table *table, const teasense_scale *scale);
/* The same after extending the labelled ranges to `low` and `high`, which have one entry per cue. */
void teasense_extend_ranges(const teasense_scaling_table *table, const teasense_scale *scale, const float *low,
                            const float *high);

/* In each row, replaces the listed columns by the square roots of their magnitudes, as often as listed. */
void teasense_take_roots(float *x, size_t count, int dim, const int32_t *columns, int column_count);

/* Writes (x - low) * gain, clipped. NaN stays NaN. */
void teasense_apply_scaling(const float *x, size_t count, ptrdiff_t stride, int dim, const float *low,
                            const float *gain, float minimum, float maximum, float *scaled);

/* A first-order Markov chain that filters the labeller's votes. */
typedef struct {
    int state_count;
    double *belief;       /* states */
    double *counts;       /* states x states: observed transitions */
    const double *priors; /* states x states: prior transition counts */
    double *scratch;      /* 2 * states */
    int32_t last_state;   /* -1 after a gap */
    double support;       /* exponential moving average of the decided state's vote fraction */
    double uniform_fraction, count_decay, vote_floor, confidence_decay;
    /* The probability of a transition is steps / dwell_steps, within these bounds. */
    double dwell_steps, min_switch_probability, max_switch_probability;
} teasense_markov_chain;

/* `steps` has each row's time since the previous row, in the source's steps; infinity marks a gap. */
void teasense_filter_markov(teasense_markov_chain *chain, const float *votes, size_t count, const double *steps,
                            int frozen, int32_t *decisions, float *confidences);

/* A model with one topic a document, in which log P(topic) is a sum of terms power * log(count + prior). */
typedef struct {
    int32_t row;          /* of the counts */
    int32_t increment;    /* to that count, while the document has the topic */
    int32_t table_offset; /* where log(0 + prior), log(1 + prior), ... start in the log table */
    float power;
} teasense_gibbs_term;

enum { TEASENSE_GIBBS_LANES = 12 };
typedef struct {
    size_t document_count;
    int topic_count, stride; /* stride: topics, rounded up to whole TEASENSE_GIBBS_LANES */
    const int64_t *starts;   /* documents + 1: each one's first term. A document has a row once at most */
    const teasense_gibbs_term *terms;
    const float *log_table;
    int32_t *counts; /* [row][stride] */
    float *logs;     /* the same, as log(count + prior) */
} teasense_gibbs_corpus;

/* Adds every document to counts that are zero. */
void teasense_count_gibbs_topics(const teasense_gibbs_corpus *corpus, const int32_t *topics);
/* Draws each document's topic again, with one of `uniforms` each. `scores` has `stride` floats. */
void teasense_sweep_gibbs_documents(const teasense_gibbs_corpus *corpus, const float *uniforms, int32_t *topics,
                                    float *scores);

/* The same for a model with one topic a word: P(topic) = (a + prior 0)(b + prior 1) / (c + prior 2), where `rows`
 * has each word's three rows of `counts`, [row][topic]. `weights` has `topic_count` floats. */
void teasense_sweep_gibbs_words(const int32_t *rows, size_t words, int topic_count, const float *priors,
                                const float *uniforms, int32_t *counts, int32_t *topics, float *weights);

/* event_cues.c */

typedef struct {
    int sensor_count, room_count;
    const int32_t *rooms; /* [sensor] */
    double memories_s[5]; /* the time constants of the rows of `sensor_counts`, then of `room_counts` */
    float *held_values;   /* [sensor]: of its latest event, initially NaN */
    double *held_times;   /* [sensor]: initially -infinity */
    float *sensor_counts; /* [3][sensor] */
    float *room_counts;   /* [2][room] */
    double *stay; /* the latest event's sensor and time; the stay's start, event count and preceding pause */
} teasense_event_state;

/* Updates `state` by `values`, [count][sensor], in which a finite value is an event, and writes `cues` for the rows
 * from `first_row`. With `wall_times` NULL, the four cues of the time of day are omitted. */
void teasense_compute_event_cues(const teasense_event_state *state, const float *values, const double *times,
                                 const double *elapsed_s, const double *wall_times, size_t count, size_t first_row,
                                 float *cues, ptrdiff_t stride);

/* Returns the number of multiples of `tick_s` in (`start`, `end`] within `max_silence_s` after `previous_time` or
 * one of `times`, and writes them to `ticks` unless that is NULL. */
size_t teasense_list_ticks(const double *times, size_t count, double previous_time, double start, double end,
                           double tick_s, double max_silence_s, double *ticks);

/* Merges `values`, [count][dim], with a row of NaN for each of `ticks`. Outputs have count + tick_count rows. */
void teasense_insert_ticks(const double *times, const float *values, size_t count, int dim, const double *ticks,
                           size_t tick_count, double *merged_times, float *merged_values, uint8_t *is_tick);

/* forest.c */

typedef struct {
    uint64_t seed;
    int32_t cue; /* negative for a leaf, or a node that is not split yet */
    float threshold;
    int32_t child; /* the first of two; in a leaf, its only class or -1 */
    int32_t count; /* of its members, which are those of its first child and then those of its second */
} teasense_forest_node;

typedef struct {
    int example_count, cue_count, class_count, tree_count;
    int member_count; /* initial examples per tree, at most example_count */
    int capacity;     /* member_count plus the examples that may be inserted */
    int candidate_count, min_split_count, pool_size;
    const float *examples;       /* [example][cue], finite */
    const float *weights;        /* [example], positive */
    const int32_t *classes;      /* [example], ascending up to example_count */
    const int32_t *cue_pool;     /* [pool_size]: the cues of candidate splits are drawn from it */
    int32_t *members;            /* [tree][capacity] */
    teasense_forest_node *nodes; /* [tree][2 * capacity] */
    int32_t *node_counts;        /* [tree], initially zero */
    int32_t *scratch;            /* [capacity] */
} teasense_forest;

/* Writes `selected`, [count][column_count], from `rows`, [count][dim]. A negative column or missing value gives 0. */
void teasense_select_columns(const float *rows, size_t count, int dim, const int32_t *columns, int column_count,
                             float *selected);

/* Adds the examples from `start` to `stop`, which follow the initial ones, to a leaf of every tree. */
void teasense_insert_forest_examples(const teasense_forest *forest, int32_t start, int32_t stop);

/* Adds each tree's class distribution for `rows`, [count][cue], to `votes`, [count][class]. */
void teasense_add_forest_votes(const teasense_forest *forest, const float *rows, size_t count, float *votes);

/* viterbi.c */

enum { TEASENSE_PRESENCE_STATES = 3 };

/* Fills `scores`, [state][step_count + 1], from its first column or, if `is_backward`, from its last.
 * `transitions` is [previous state][next state][step_count]. */
void teasense_scan_viterbi(const double *transitions, size_t step_count, int is_backward, double *scores);

/* debounce.c */

typedef struct {
    int32_t state;
    double age_s, min_duration_s;  /* of that state */
    const float *silence_limits_s; /* [state]: after a longer silence, it gives way to state 0 */
} teasense_debouncer;

/* Replaces each of `states` by the current state, unless that has lasted `min_duration_s` and the row's silence is
 * within its entry limit. An infinite `elapsed_s` resets the current state. */
void teasense_debounce_states(teasense_debouncer *debouncer, const double *elapsed_s, const float *silences_s,
                              const float *entry_limits_s, size_t count, int32_t *states);

#endif
