/* AVX-512, enabled function by function so that the library still loads on older chips. */
#include "path.h"

#ifdef HAS_AVX
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx2,fma")))
#define INLINE ALWAYS_INLINE TARGET
enum { LANES = 16 };
typedef __m512 vec;

INLINE vec v_load(const float *input) { return _mm512_loadu_ps(input); }
INLINE void v_store(float *output, vec a) { _mm512_storeu_ps(output, a); }
INLINE vec v_broadcast(float value) { return _mm512_set1_ps(value); }
INLINE vec v_sub(vec a, vec b) { return _mm512_sub_ps(a, b); }
INLINE vec v_mul(vec a, vec b) { return _mm512_mul_ps(a, b); }
INLINE vec v_mul_add(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vec v_add(vec a, vec b) { return _mm512_add_ps(a, b); }
INLINE vec v_div(vec a, vec b) { return _mm512_div_ps(a, b); }
INLINE vec v_sqrt(vec a) { return _mm512_sqrt_ps(a); }
INLINE vec v_abs(vec a) { return _mm512_abs_ps(a); }
INLINE vec v_max(vec a, vec b) { return _mm512_max_ps(a, b); }
INLINE vec v_min(vec a, vec b) { return _mm512_min_ps(a, b); }
INLINE vec v_min_distance(vec a, vec b) {
    return _mm512_castsi512_ps(_mm512_min_epu32(_mm512_castps_si512(a), _mm512_castps_si512(b)));
}
INLINE vec v_reduce_min(vec a) {
    a = v_min_distance(a, _mm512_shuffle_f32x4(a, a, _MM_SHUFFLE(1, 0, 3, 2)));
    a = v_min_distance(a, _mm512_shuffle_f32x4(a, a, _MM_SHUFFLE(2, 3, 0, 1)));
    a = v_min_distance(a, _mm512_shuffle_ps(a, a, _MM_SHUFFLE(1, 0, 3, 2)));
    return v_min_distance(a, _mm512_shuffle_ps(a, a, _MM_SHUFFLE(2, 3, 0, 1)));
}
INLINE uint32_t v_mask_le(vec a, vec b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
INLINE vec v_select_le(vec a, vec b, vec if_true, vec if_false) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LE_OQ), if_false, if_true);
}
INLINE vec v_zero_flagged(const uint8_t *flags, vec a) {
    __m512i wide = _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)flags));
    return _mm512_maskz_mov_ps(_mm512_testn_epi32_mask(wide, wide), a);
}

#include "loops.h"

const path_loops path_avx512 = LOOPS;
#endif
