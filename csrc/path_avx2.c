/* AVX2 with FMA, enabled function by function so that the library still loads on older chips. */
#include "path.h"

#ifdef HAS_AVX
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma")))
#define INLINE ALWAYS_INLINE TARGET
enum { LANES = 8 };
typedef __m256 vec;

INLINE vec v_load(const float *input) { return _mm256_loadu_ps(input); }
INLINE void v_store(float *output, vec a) { _mm256_storeu_ps(output, a); }
INLINE vec v_broadcast(float value) { return _mm256_set1_ps(value); }
INLINE vec v_sub(vec a, vec b) { return _mm256_sub_ps(a, b); }
INLINE vec v_mul(vec a, vec b) { return _mm256_mul_ps(a, b); }
INLINE vec v_mul_add(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vec v_add(vec a, vec b) { return _mm256_add_ps(a, b); }
INLINE vec v_div(vec a, vec b) { return _mm256_div_ps(a, b); }
INLINE vec v_sqrt(vec a) { return _mm256_sqrt_ps(a); }
INLINE vec v_abs(vec a) { return _mm256_andnot_ps(v_broadcast(-0.0f), a); }
INLINE vec v_max(vec a, vec b) { return _mm256_max_ps(a, b); }
INLINE vec v_min(vec a, vec b) { return _mm256_min_ps(a, b); }
INLINE vec v_min_distance(vec a, vec b) {
    return _mm256_castsi256_ps(_mm256_min_epu32(_mm256_castps_si256(a), _mm256_castps_si256(b)));
}
INLINE vec v_reduce_min(vec a) {
    a = v_min_distance(a, _mm256_permute2f128_ps(a, a, 1));
    a = v_min_distance(a, _mm256_shuffle_ps(a, a, _MM_SHUFFLE(1, 0, 3, 2)));
    return v_min_distance(a, _mm256_shuffle_ps(a, a, _MM_SHUFFLE(2, 3, 0, 1)));
}
/* A distance above its unit sorts as a double, which takes one reduction instead of two. The bias keeps it normal. */
#define HAS_ARGMIN
INLINE float v_argmin(vec distances, vec units) {
    const vec keys = _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(distances), _mm256_set1_epi32(1 << 20)));
    const __m256d four = _mm256_min_pd(_mm256_castps_pd(_mm256_unpacklo_ps(units, keys)),
                                       _mm256_castps_pd(_mm256_unpackhi_ps(units, keys)));
    const __m128d two = _mm_min_pd(_mm256_castpd256_pd128(four), _mm256_extractf128_pd(four, 1));
    return _mm_cvtss_f32(_mm_castpd_ps(_mm_min_sd(two, _mm_unpackhi_pd(two, two))));
}
INLINE uint32_t v_mask_le(vec a, vec b) { return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ)); }
INLINE vec v_select_le(vec a, vec b, vec if_true, vec if_false) {
    return _mm256_blendv_ps(if_false, if_true, _mm256_cmp_ps(a, b, _CMP_LE_OQ));
}
INLINE vec v_zero_flagged(const uint8_t *flags, vec a) {
    __m256i wide = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)flags));
    return _mm256_and_ps(a, _mm256_castsi256_ps(_mm256_cmpeq_epi32(wide, _mm256_setzero_si256())));
}

#include "loops.h"

const path_loops path_avx2 = LOOPS;
#endif
