/* Collapsed Gibbs samplers for topic models. The caller supplies the random numbers. */
#include <math.h>

#include "teasense.h"

/* Overwrites `weights` with their running sum. */
static int sample_topic(float *weights, int topics, float uniform) {
    for (int k = 1; k < topics; k++) weights[k] += weights[k - 1];
    const float threshold = uniform * weights[topics - 1];
    int topic = 0;
    for (int k = 0; k < topics - 1; k++) topic += weights[k] <= threshold;
    return topic;
}

static void count_document(const teasense_gibbs_corpus *corpus, size_t document, int topic, int sign) {
    const teasense_gibbs_term *term = corpus->terms + corpus->starts[document];
    for (; term < corpus->terms + corpus->starts[document + 1]; term++) {
        const size_t cell = (size_t)term->row * (size_t)corpus->stride + (size_t)topic;
        corpus->counts[cell] += sign * term->increment;
        corpus->logs[cell] = corpus->log_table[term->table_offset + corpus->counts[cell]];
    }
}

void teasense_count_gibbs_topics(const teasense_gibbs_corpus *corpus, const int32_t *topics) {
    for (size_t d = 0; d < corpus->document_count; d++) count_document(corpus, d, topics[d], 1);
}

void teasense_sweep_gibbs_documents(const teasense_gibbs_corpus *corpus, const float *uniforms, int32_t *topics,
                                    float *scores) {
    const size_t stride = (size_t)corpus->stride;
    for (size_t d = 0; d < corpus->document_count; d++) {
        const teasense_gibbs_term *first = corpus->terms + corpus->starts[d],
                                  *end = corpus->terms + corpus->starts[d + 1];
        for (size_t k = 0; k < stride; k += TEASENSE_GIBBS_LANES) {
            float lanes[TEASENSE_GIBBS_LANES] = {0};
            for (const teasense_gibbs_term *term = first; term < end; term++) {
                const float *logs = corpus->logs + (size_t)term->row * stride + k;
                for (int l = 0; l < TEASENSE_GIBBS_LANES; l++) lanes[l] += term->power * logs[l];
            }
            for (int l = 0; l < TEASENSE_GIBBS_LANES; l++) scores[k + (size_t)l] = lanes[l];
        }
        /* Only the current topic's counts include the document. Most documents keep it, so leave them unchanged. */
        const int current = topics[d];
        const int32_t *counts = corpus->counts + current;
        float held_out_score = 0;
        for (const teasense_gibbs_term *term = first; term < end; term++)
            held_out_score +=
                term->power *
                corpus->log_table[term->table_offset + counts[(size_t)term->row * stride] - term->increment];
        scores[current] = held_out_score;

        float best = held_out_score;
        for (int k = 0; k < corpus->topic_count; k++) best = scores[k] > best ? scores[k] : best;
        /* Terms below e^-17 do not change a float32 sum. */
        for (int k = 0; k < corpus->topic_count; k++) scores[k] = scores[k] - best < -17 ? 0 : expf(scores[k] - best);
        topics[d] = sample_topic(scores, corpus->topic_count, uniforms[d]);
        if (topics[d] != current) {
            count_document(corpus, d, current, -1);
            count_document(corpus, d, topics[d], 1);
        }
    }
}

void teasense_sweep_gibbs_words(const int32_t *rows, size_t words, int topic_count, const float *priors,
                                const float *uniforms, int32_t *counts, int32_t *topics, float *weights) {
    const size_t stride = (size_t)topic_count;
    for (size_t i = 0; i < words; i++, rows += 3) {
        int32_t *document = counts + (size_t)rows[0] * stride, *pair = counts + (size_t)rows[1] * stride,
                *previous = counts + (size_t)rows[2] * stride;
        document[topics[i]]--, pair[topics[i]]--, previous[topics[i]]--;
        for (int k = 0; k < topic_count; k++)
            weights[k] =
                ((float)document[k] + priors[0]) * ((float)pair[k] + priors[1]) / ((float)previous[k] + priors[2]);
        topics[i] = sample_topic(weights, topic_count, uniforms[i]);
        document[topics[i]]++, pair[topics[i]]++, previous[topics[i]]++;
    }
}
