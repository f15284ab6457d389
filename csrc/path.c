/* Chooses among the vector paths that were compiled in. */
#include "path.h"

const float TEASENSE_MAX_VALUE = 1e15f;

const path_loops *select_path(int path) {
    switch (path) {
#ifdef HAS_AVX
    case TEASENSE_PATH_AVX512: return &path_avx512;
    case TEASENSE_PATH_AVX2: return &path_avx2;
#endif
#ifdef HAS_SSE2
    case TEASENSE_PATH_SSE2: return &path_sse2;
#endif
#ifdef HAS_NEON
    case TEASENSE_PATH_NEON: return &path_neon;
#endif
    case TEASENSE_PATH_PLAIN: return &path_plain;
    default: return NULL;
    }
}

int teasense_is_path_available(int path) {
#ifdef HAS_AVX
    if (path == TEASENSE_PATH_AVX512)
        return __builtin_cpu_supports("avx512f") && teasense_is_path_available(TEASENSE_PATH_AVX2);
    if (path == TEASENSE_PATH_AVX2) return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
    return select_path(path) != NULL;
}
