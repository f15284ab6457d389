/* SSE2, which every x86-64 chip has. */
#include "path.h"

#ifdef HAS_SSE2
#define TARGET
#define INLINE ALWAYS_INLINE
enum { LANES = 4 };
typedef __m128 vec;

INLINE vec v_load(const float *input) { return _mm_loadu_ps(input); }
INLINE void v_store(float *output, vec a) { _mm_storeu_ps(output, a); }
INLINE vec v_broadcast(float value) { return _mm_set1_ps(value); }
INLINE vec v_sub(vec a, vec b) { return _mm_sub_ps(a, b); }
INLINE vec v_mul(vec a, vec b) { return _mm_mul_ps(a, b); }
INLINE vec v_mul_add(vec a, vec b, vec c) { return _mm_add_ps(_mm_mul_ps(a, b), c); }
INLINE vec v_add(vec a, vec b) { return _mm_add_ps(a, b); }
INLINE vec v_div(vec a, vec b) { return _mm_div_ps(a, b); }
INLINE vec v_sqrt(vec a) { return _mm_sqrt_ps(a); }
INLINE vec v_abs(vec a) { return _mm_andnot_ps(v_broadcast(-0.0f), a); }
INLINE vec v_max(vec a, vec b) { return _mm_max_ps(a, b); }
INLINE vec v_min(vec a, vec b) { return _mm_min_ps(a, b); }
INLINE vec v_min_distance(vec a, vec b) { return v_min(a, b); }
INLINE vec v_reduce_min(vec a) {
    a = v_min(a, _mm_shuffle_ps(a, a, _MM_SHUFFLE(1, 0, 3, 2)));
    return v_min(a, _mm_shuffle_ps(a, a, _MM_SHUFFLE(2, 3, 0, 1)));
}
INLINE uint32_t v_mask_le(vec a, vec b) { return (uint32_t)_mm_movemask_ps(_mm_cmple_ps(a, b)); }
INLINE vec v_select_le(vec a, vec b, vec if_true, vec if_false) {
    vec chosen = _mm_cmple_ps(a, b);
    return _mm_or_ps(_mm_and_ps(chosen, if_true), _mm_andnot_ps(chosen, if_false));
}
INLINE vec v_zero_flagged(const uint8_t *flags, vec a) {
    int32_t four;
    memcpy(&four, flags, sizeof four);
    __m128i zero = _mm_setzero_si128();
    __m128i wide = _mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_cvtsi32_si128(four), zero), zero);
    return _mm_and_ps(a, _mm_castsi128_ps(_mm_cmpeq_epi32(wide, zero)));
}

#include "loops.h"

const path_loops path_sse2 = LOOPS;
#endif
