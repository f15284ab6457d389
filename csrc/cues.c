/* The cues' entry points. The loops are in moments_loops.h and cues_loops.h. */
#include "path.h"

void teasense_compute_moments(int path, const teasense_cues_rows *rows, const int64_t *edges, size_t window_count,
                              float *scratch, float *moments, float *shapes) {
    const unsigned mode = flush_subnormals();
    select_path(path)->moments(rows, edges, window_count, scratch, moments, shapes);
    restore_subnormals(mode);
}

void teasense_compute_cues(int path, const teasense_cues_family *families, int family_count, const float *moments,
                           const float *shapes, int channels, size_t window_count, ptrdiff_t stride, float *cues) {
    const path_loops *loops = select_path(path);
    for (const teasense_cues_family *family = families; family < families + family_count; family++) {
        const int32_t *arguments = family->arguments;
        switch (family->operation) {
        case TEASENSE_FAMILY_MOMENTS:
            for (size_t w = 0; w < window_count; w++)
                for (int i = 0; i < family->cue_count; i++)
                    cues[w * stride + i] = moments[w * channels * TEASENSE_MOMENT_COUNT + arguments[i]];
            break;
        case TEASENSE_FAMILY_CORRELATIONS:
            loops->correlations(shapes, channels, window_count, arguments, family->cue_count, stride, cues);
            break;
        case TEASENSE_FAMILY_BODY:
            loops->body(moments, shapes, channels, window_count, arguments, family->argument_count / 3, stride, cues);
            break;
        }
        cues += family->cue_count;
    }
}
