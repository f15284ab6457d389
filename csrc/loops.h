/* Every loop that is compiled once for each vector path. LOOPS initialises a `path_loops`. */
#include "cues_loops.h"
#include "moments_loops.h"
#include "vote_loops.h"

#define RECOGNITION_LOOPS                                                                             \
    .distances = compute_distances, .moments = compute_moments, .correlations = compute_correlations, \
    .body = compute_body_cues

#ifdef TEASENSE_EMBEDDED
#define LOOPS {RECOGNITION_LOOPS}
#else
#include "knn_loops.h"
#include "scaling_loops.h"
#include "som_loops.h"

#define LOOPS                                                                                 \
    {RECOGNITION_LOOPS, .learn = learn_som, .winners = find_winners, .nearest = find_nearest, \
     .track_ranges = track_ranges}
#endif
