/* One float at a time, for any C compiler. This file also defines what each operation means. */
#include "path.h"

#define TARGET
#define INLINE ALWAYS_INLINE
enum { LANES = 1 };
typedef float vec;

INLINE vec v_load(const float *input) { return *input; }
INLINE void v_store(float *output, vec a) { *output = a; }
INLINE vec v_broadcast(float value) { return value; }
INLINE vec v_sub(vec a, vec b) { return a - b; }
INLINE vec v_mul(vec a, vec b) { return a * b; }
INLINE vec v_mul_add(vec a, vec b, vec c) { return a * b + c; }
INLINE vec v_add(vec a, vec b) { return a + b; }
INLINE vec v_div(vec a, vec b) { return a / b; }
INLINE vec v_sqrt(vec a) { return sqrtf(a); }
INLINE vec v_abs(vec a) { return fabsf(a); }
INLINE vec v_max(vec a, vec b) { return a > b ? a : b; }
INLINE vec v_min(vec a, vec b) { return a < b ? a : b; }
INLINE vec v_min_distance(vec a, vec b) { return v_min(a, b); }
/* The minimum over all lanes, in every lane. */
INLINE vec v_reduce_min(vec a) { return a; }
/* One bit a lane, set where a <= b. */
INLINE uint32_t v_mask_le(vec a, vec b) { return a <= b; }
INLINE vec v_select_le(vec a, vec b, vec if_true, vec if_false) { return a <= b ? if_true : if_false; }
/* Zero where the lane's flag is set, else a. */
INLINE vec v_zero_flagged(const uint8_t *flags, vec a) { return *flags ? 0.0f : a; }

#include "loops.h"

const path_loops path_plain = LOOPS;
