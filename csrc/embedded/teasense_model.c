/* The exported library's only translation unit. It passes one window at a time through the host's kernel, whose
 * unchanged sources are in kernel/, in the order of the host's `Pipeline` and `Learner.decide`. */
#include "teasense_model.h"

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "NaN marks a missing reading: compile this file without -ffast-math, -Ofast or -ffinite-math-only"
#endif

#define TEASENSE_EMBEDDED
#define TEASENSE_TILE 1
#define select_path teasense_select_path /* Every external name gets the library's prefix. */
#define path_plain teasense_path_plain

#include "kernel/cues.inc"
#include "kernel/knn.inc"
#include "kernel/markov.inc"
#include "kernel/memory.inc"
#include "kernel/path.inc"
#include "kernel/path_plain.inc"
#include "kernel/scaling.inc"
#include "kernel/stuck.inc"

#if defined(__FLASH) && !defined(__STRICT_ANSI__) /* An AVR copies all other constants to its RAM. */
#define FLASH __flash
#else
#define FLASH
#endif

#include "kernel/constants.h"

enum { CHANNELS = TEASENSE_CHANNEL_COUNT, INPUTS = TEASENSE_INPUT_COUNT, STATES = TEASENSE_STATE_COUNT };

/* These overlay `window`, once its rows have been reduced to cues. */
enum {
    DECODED_SIZE = TEASENSE_PROTOTYPE_BATCH * INPUTS,
    SEARCH_SCRATCH_SIZE = 2 * INPUTS + MAX_NEIGHBOUR_COUNT + 1 + STATES
};
typedef char assert_window_fits_search[DECODED_SIZE + SEARCH_SCRATCH_SIZE <= TEASENSE_WINDOW_BUFFER_SIZE ? 1 : -1];

/* Prototypes stored as integers: a value is offsets[group][d] + steps[group][d] * CODES[vector][columns[d]]. */
typedef struct {
    teasense_knn_prototypes prototypes;
    const FLASH float *offsets, *steps;
    const int32_t *columns; /* NULL for all */
    float missing_code_value;
    float *decoded;
} quantised_prototypes;

/* Always decodes a whole batch, which is faster: CODES is padded for that. */
static const float *decode_vectors(const teasense_knn_prototypes *prototypes, int group, int first) {
    const quantised_prototypes *table = (const quantised_prototypes *)prototypes;
    const int dim = prototypes->dim;
    const FLASH float *offsets = table->offsets + group * dim, *steps = table->steps + group * dim;
    const FLASH prototype_code *codes = CODES + (size_t)first * INPUTS;
    for (int d = 0; d < dim; d++) {
        const FLASH prototype_code *column = codes + (table->columns ? table->columns[d] : d);
        const float offset = offsets[d], step = steps[d];
        float *output = table->decoded + d;
        UNROLL for (int a = 0; a < TEASENSE_PROTOTYPE_BATCH; a++, output += dim) {
            const int code = column[a * INPUTS];
            *output = offset + step * (HAS_MISSING && code == MISSING_CODE ? table->missing_code_value : (float)code);
        }
    }
    return table->decoded;
}

/* Writes the cues of the buffered rows. Returns 0 if no channel has a reading. */
static int compute_window_cues(teasense_state *state, float *cues) {
    const teasense_cues_rows rows = {CHANNELS, 0, state->window, state->window};
    const int64_t edges[2] = {0, state->row_count};
    float moments[CHANNELS * TEASENSE_MOMENT_COUNT], shapes[CHANNELS * TEASENSE_SHAPE_BINS], means[CHANNELS];
    double ages[CHANNELS];
    int has_reading = 0;
    teasense_compute_moments(TEASENSE_PATH_PLAIN, &rows, edges, 1, state->window, moments, shapes);
    for (int c = 0; c < CHANNELS; c++) {
        means[c] = moments[c * TEASENSE_MOMENT_COUNT + TEASENSE_MOMENT_MEAN];
        has_reading |= is_present(means[c]);
    }
    if (!has_reading) return 0;
    teasense_hold_samples(means, &state->window_index, 1, CHANNELS, HOLD_TIMEOUTS, state->held_means,
                          state->held_indices, means, ages);
    for (int c = 0; c < CHANNELS; c++) moments[c * TEASENSE_MOMENT_COUNT + TEASENSE_MOMENT_MEAN] = means[c];
    teasense_compute_cues(TEASENSE_PATH_PLAIN, FAMILIES, FAMILY_COUNT, moments, shapes, CHANNELS, 1, CUE_COUNT, cues);
    return 1;
}

/* Writes the learner's root-compressed inputs. Returns a bit for each channel that is dead or stuck. */
static uint32_t select_inputs(teasense_state *state, const float *cues, float *inputs) {
    float means[CHANNELS];
    int64_t run_lengths[CHANNELS];
    uint8_t is_stuck[CHANNELS];
    uint32_t stuck_channels = 0, dead_channels = 0;
    teasense_count_constant_runs(cues, 1, CUE_COUNT, RUN_COLUMNS, CHANNELS, state->last_means, state->run_lengths,
                                 means, run_lengths);
    teasense_find_stuck_channels(STUCK_RULES, CHANNELS, means, run_lengths, 1, is_stuck);
    for (int c = 0; c < CHANNELS; c++) {
        stuck_channels |= (uint32_t)is_stuck[c] << c;
        dead_channels |= (uint32_t)!is_present(means[c]) << c;
    }
    for (int i = 0; i < INPUTS; i++)
        inputs[i] = INPUT_COLUMNS[i] < 0 || (INPUT_CHANNELS[i] & stuck_channels) ? NAN : cues[INPUT_COLUMNS[i]];
    teasense_take_roots(inputs, 1, INPUTS, ROOT_COLUMNS, ROOT_COUNT);
    return stuck_channels | dead_channels;
}

static void compute_votes(teasense_state *state, const float *inputs, int is_gap, float *votes) {
    const quantised_prototypes table = {
        {.path = TEASENSE_PATH_PLAIN,
         .dim = INPUTS,
         .k = NEIGHBOUR_COUNT,
         .context_count = STATES - 1,
         .group_count = GROUP_COUNT,
         .has_missing = HAS_MISSING,
         .starts = GROUP_STARTS,
         .gains = GAINS,
         .missing_costs = MISSING_COSTS,
         .variance_fractions = VARIANCE_FRACTIONS,
         .rejection_thresholds = REJECTION_THRESHOLDS,
         .novelty_distance_factor = NOVELTY_DISTANCE_FACTOR,
         .decode_vectors = decode_vectors},
        CODE_OFFSETS, CODE_STEPS, NULL, NAN, state->window};
    float scaled[INPUTS];
    teasense_apply_scaling(inputs, 1, INPUTS, INPUTS, SCALE_LOWS, SCALE_GAINS, CLIP_MINIMUM, CLIP_MAXIMUM, scaled);
    for (int map = 0; map < MAP_COUNT; map++) {
        const int32_t first = MAP_STARTS[map];
        const float decay = is_gap ? 0.0f : MAP_DECAYS[map], gain = 1 - decay;
        teasense_smooth_exponentially(scaled + first, 1, (int)(MAP_STARTS[map + 1] - first), &decay, &gain,
                                      state->memory + first);
    }
    teasense_score_contexts(&table.prototypes, scaled, 1, INPUTS, 1, state->window + DECODED_SIZE, votes);
}

static float score_novelty(teasense_state *state, const float *inputs, const float *votes) {
    const int32_t only_context = 0;
    int32_t context;
    float row[NOVELTY_DIM], gains[NOVELTY_DIM], score;
    teasense_select_contexts(votes, 1, STATES - 1, &context);
    for (int d = 0; d < NOVELTY_DIM; d++)
        row[d] = inputs[NOVELTY_COLUMNS[d]], gains[d] = NOVELTY_GAINS[context * NOVELTY_DIM + d];
    /* A value that a prototype lacks is its context's mean, which has the code 0. */
    const quantised_prototypes table = {
        {.path = TEASENSE_PATH_PLAIN,
         .dim = NOVELTY_DIM,
         .k = NOVELTY_NEIGHBOUR_COUNT,
         .context_count = 1,
         .group_count = 1,
         .starts = GROUP_STARTS + context,
         .gains = gains,
         .variance_fractions = VARIANCE_FRACTIONS, /* read, but without effect on the score */
         .decode_vectors = decode_vectors},
        NOVELTY_OFFSETS + context * NOVELTY_DIM, NOVELTY_STEPS + context * NOVELTY_DIM, NOVELTY_COLUMNS, 0.0f,
        state->window};
    teasense_score_novelty(&table.prototypes, row, 1, NOVELTY_DIM, &only_context, NOVELTY_THRESHOLD,
                           state->window + DECODED_SIZE, &score);
    return score;
}

static int32_t filter_votes(teasense_state *state, const float *votes, float novelty, double steps) {
    double scratch[2 * STATES];
    float confidence;
    int32_t decision;
    teasense_markov_chain chain = {.state_count = STATES,
                                   .belief = state->belief,
                                   .counts = (double *)HALF_TRANSITION_COUNTS, /* A frozen chain only reads them. */
                                   .priors = HALF_TRANSITION_COUNTS,
                                   .scratch = scratch,
                                   .last_state = state->supervisor_state,
                                   .support = state->support,
                                   .uniform_fraction = UNIFORM_FRACTION,
                                   .vote_floor = VOTE_FLOOR,
                                   .confidence_decay = CONFIDENCE_DECAY,
                                   .dwell_steps = DWELL_STEPS,
                                   .min_switch_probability = MIN_SWITCH_PROBABILITY,
                                   .max_switch_probability = MAX_SWITCH_PROBABILITY};
    teasense_filter_markov(&chain, votes, 1, &steps, 1, &decision, &confidence);
    state->supervisor_state = chain.last_state, state->support = chain.support;
    teasense_filter_novelty(&novelty, &steps, 1, NOVELTY_RISE_RATE, NOVELTY_MAX_INPUT, &state->novelty_level);
    teasense_reject_novel(&novelty, 1, &decision, &confidence);
    return decision;
}

/* Whether `context` cannot be identified without `missing_channels`. That holds for any set that is not listed. */
static int is_ambiguous(int32_t context, uint32_t missing_channels) {
    missing_channels &= LEARNED_CHANNELS;
    for (int i = 0; i < MISSING_SET_COUNT; i++)
        if (MISSING_SETS[i] == missing_channels) return (int)(AMBIGUOUS_STATES[i] >> context & 1);
    return 1;
}

/* Returns whether the buffered rows give a decision. */
static int close_window(teasense_state *state) {
    float cues[CUE_COUNT], inputs[INPUTS], votes[STATES];
    double steps = state->window_index - state->last_decision_index;
    if (!compute_window_cues(state, cues)) { /* A lasting dropout ends the context with one `unknown`. */
        if (state->is_in_dropout || steps < MAX_STEPS) return 0;
        state->context = 0, state->is_in_dropout = 1;
        return 1;
    }
    const int is_gap = steps > MAX_STEPS;
    if (is_gap) steps = INFINITY;
    state->last_decision_index = state->window_index, state->is_in_dropout = 0;
    const uint32_t missing_channels = select_inputs(state, cues, inputs);
    compute_votes(state, inputs, is_gap, votes);
    const int32_t decision = filter_votes(state, votes, score_novelty(state, inputs, votes), steps);
    state->context = is_ambiguous(decision, missing_channels) ? 0 : decision;
    return 1;
}

void teasense_init(teasense_state *state) {
    memset(state, 0, sizeof *state);
    state->last_decision_index = -INFINITY;
    state->supervisor_state = -1;
    for (int c = 0; c < CHANNELS; c++) state->held_means[c] = state->last_means[c] = NAN;
    for (int i = 0; i < INPUTS; i++) state->memory[i] = NAN;
}

int teasense_push_sample(teasense_state *state, const float *values) {
    memcpy(state->window + state->row_count++ * CHANNELS, values, CHANNELS * sizeof *values);
    state->phase += PHASE_PER_SAMPLE;
    if (state->phase < PHASE_PER_WINDOW) return 0;
    const int has_decision = close_window(state);
    state->phase -= PHASE_PER_WINDOW, state->row_count = 0;
    state->window_index += 1;
    return has_decision;
}

const char *teasense_get_context(const teasense_state *state) { return CONTEXT_NAMES[state->context]; }
