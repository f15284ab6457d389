/* NEON, which every 64-bit Arm chip has. */
#include "path.h"

#ifdef HAS_NEON
#include <arm_neon.h>

#define TARGET
#define INLINE ALWAYS_INLINE
enum { LANES = 4 };
typedef float32x4_t vec;

INLINE vec v_load(const float *input) { return vld1q_f32(input); }
INLINE void v_store(float *output, vec a) { vst1q_f32(output, a); }
INLINE vec v_broadcast(float value) { return vdupq_n_f32(value); }
INLINE vec v_sub(vec a, vec b) { return vsubq_f32(a, b); }
INLINE vec v_mul(vec a, vec b) { return vmulq_f32(a, b); }
INLINE vec v_mul_add(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
INLINE vec v_add(vec a, vec b) { return vaddq_f32(a, b); }
INLINE vec v_div(vec a, vec b) { return vdivq_f32(a, b); }
INLINE vec v_sqrt(vec a) { return vsqrtq_f32(a); }
INLINE vec v_abs(vec a) { return vabsq_f32(a); }
INLINE vec v_max(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec v_min(vec a, vec b) { return vminq_f32(a, b); }
INLINE vec v_min_distance(vec a, vec b) { return v_min(a, b); }
INLINE vec v_reduce_min(vec a) { return v_broadcast(vminvq_f32(a)); }
INLINE uint32_t v_mask_le(vec a, vec b) {
    const uint32x4_t bits = {1, 2, 4, 8};
    return vaddvq_u32(vandq_u32(vcleq_f32(a, b), bits));
}
INLINE vec v_select_le(vec a, vec b, vec if_true, vec if_false) {
    return vbslq_f32(vcleq_f32(a, b), if_true, if_false);
}
INLINE vec v_zero_flagged(const uint8_t *flags, vec a) {
    uint32_t four;
    memcpy(&four, flags, sizeof four);
    uint32x4_t wide = vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four))));
    return vbslq_f32(vceqzq_u32(wide), a, v_broadcast(0.0f));
}

#include "loops.h"

const path_loops path_neon = LOOPS;
#endif
