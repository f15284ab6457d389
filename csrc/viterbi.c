/* The Viterbi recursion of a home's presence model. */
#include "teasense.h"

void teasense_scan_viterbi(const double *transitions, size_t step_count, int is_backward, double *scores) {
    enum { STATES = TEASENSE_PRESENCE_STATES };
    const size_t from_stride = is_backward ? step_count : STATES * step_count,
                 to_stride = is_backward ? STATES * step_count : step_count;
    for (size_t i = 0; i < step_count; i++) {
        const size_t step = is_backward ? step_count - 1 - i : i;
        const double *known = scores + step + !!is_backward;
        for (size_t to = 0; to < STATES; to++) {
            const double *column = transitions + to * to_stride + step;
            double best = known[0] + column[0];
            for (size_t from = 1; from < STATES; from++) {
                const double score = known[from * (step_count + 1)] + column[from * from_stride];
                best = score > best ? score : best;
            }
            scores[to * (step_count + 1) + step + !is_backward] = best;
        }
    }
}
