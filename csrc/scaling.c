/* The scaling's entry points. Range tracking is in scaling_loops.h. */
#include "path.h"

size_t teasense_track_ranges(const teasense_scaling_table *table, const float *x, size_t count, ptrdiff_t stride,
                             const double *elapsed_s, int *is_stale) {
    return select_path(table->path)->track_ranges(table, x, count, stride, elapsed_s, is_stale);
}

void teasense_take_roots(float *x, size_t count, int dim, const int32_t *columns, int column_count) {
    for (size_t row = 0; row < count; row++, x += dim)
        for (int i = 0; i < column_count; i++) x[columns[i]] = sqrtf(fabsf(x[columns[i]]));
}

void teasense_apply_scaling(const float *x, size_t count, ptrdiff_t stride, int dim, const float *low,
                            const float *gain, float minimum, float maximum, float *scaled) {
    for (size_t row = 0; row < count; row++, scaled += dim)
        for (int d = 0; d < dim; d++)
            scaled[d] = clip_float((x[(ptrdiff_t)row * stride + d] - low[d]) * gain[d], minimum, maximum);
}
