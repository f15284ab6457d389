/* Debounces the decisions of an event source. State 0 is `unknown`. */
#include <math.h>

#include "teasense.h"

void teasense_debounce_states(teasense_debouncer *debouncer, const double *elapsed_s, const float *silences_s,
                              const float *entry_limits_s, size_t count, int32_t *states) {
    for (size_t row = 0; row < count; row++) {
        if (isinf(elapsed_s[row])) debouncer->state = 0;
        debouncer->age_s += elapsed_s[row];
        if (debouncer->age_s >= debouncer->min_duration_s) {
            int32_t next = silences_s[row] <= entry_limits_s[row] ? states[row] : debouncer->state;
            if (silences_s[row] > debouncer->silence_limits_s[next]) next = 0;
            if (next != debouncer->state) debouncer->state = next, debouncer->age_s = 0;
        }
        states[row] = debouncer->state;
    }
}
