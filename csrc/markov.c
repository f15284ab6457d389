/* The supervisor's forward filter. */
#include <math.h>

#include "teasense.h"

static double sum_transitions(const teasense_markov_chain *chain, int origin) {
    const int n = chain->state_count;
    double total = 1; /* one uniformly distributed pseudocount */
    for (int j = 0; j < n; j++) total += chain->counts[origin * n + j] + chain->priors[origin * n + j];
    return total;
}

/* Writes next[j], the belief in state j after `steps`. */
static void predict_belief(const teasense_markov_chain *chain, double steps, const double *totals, double *next) {
    double switch_probability = steps / chain->dwell_steps;
    if (switch_probability < chain->min_switch_probability) switch_probability = chain->min_switch_probability;
    if (switch_probability > chain->max_switch_probability) switch_probability = chain->max_switch_probability;
    const int n = chain->state_count;
    const double uniform = 1.0 / (n - 1);
    for (int j = 0; j < n; j++) next[j] = chain->belief[j] * (1 - switch_probability);
    for (int i = 0; i < n; i++) {
        const double *counts = chain->counts + i * n, *priors = chain->priors + i * n;
        const double flow = chain->belief[i] * switch_probability,
                     per_count = flow * (1 - chain->uniform_fraction) / totals[i];
        const double base = (flow * chain->uniform_fraction + per_count) * uniform;
        for (int j = 0; j < n; j++) next[j] += base + per_count * (counts[j] + priors[j]);
        next[i] -= base;
    }
}

void teasense_filter_markov(teasense_markov_chain *chain, const float *votes, size_t count, const double *steps,
                            int frozen, int32_t *decisions, float *confidences) {
    const int n = chain->state_count;
    double *next = chain->scratch, *totals = next + n;
    for (int i = 0; i < n; i++) totals[i] = sum_transitions(chain, i);
    for (size_t row = 0; row < count; row++, votes += n) {
        if (isinf(steps[row])) chain->last_state = -1;
        if (chain->last_state < 0 || n == 1)
            for (int j = 0; j < n; j++) next[j] = 1;
        else predict_belief(chain, steps[row], totals, next);

        double total = 0, vote_sum = 0;
        int best = 0;
        for (int j = 0; j < n; j++) {
            next[j] *= votes[j] + chain->vote_floor;
            total += next[j];
            vote_sum += votes[j] + chain->vote_floor;
            if (next[j] > next[best]) best = j;
        }
        const double decay = best == chain->last_state ? chain->confidence_decay : 0;
        for (int j = 0; j < n; j++) chain->belief[j] = next[j] / total;
        chain->support = decay * chain->support + (1 - decay) * (votes[best] + chain->vote_floor) / vote_sum;

        if (!frozen && chain->last_state >= 0 && best != chain->last_state) {
            double *counts = chain->counts + chain->last_state * n;
            for (int j = 0; j < n; j++) counts[j] *= chain->count_decay;
            counts[best] += 1;
            totals[chain->last_state] = sum_transitions(chain, chain->last_state);
        }
        decisions[row] = chain->last_state = best;
        /* The filter has already rejected noise that the votes still contain, so double the odds. */
        confidences[row] = (float)(2 * chain->support / (1 + chain->support));
    }
}
