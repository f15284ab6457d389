/* What the vector paths share.
 *
 * The loops are written once, in the files that loops.h lists, over a type `vec` of LANES floats. Each
 * path_*.c defines that type and its operations for one instruction set, then includes the loops.
 * `v_min_distance` and `v_reduce_min` take only distances. Never negative or NaN, these sort as integers, which is
 * quicker.
 *
 * An exported library defines TEASENSE_EMBEDDED (see embedded/teasense_model.c): it has only the plain path, only the
 * loops of recognition, and one row at a time. */
#ifndef TEASENSE_PATH_H
#define TEASENSE_PATH_H

#include <math.h>
#include <string.h>

#include "teasense.h"

#if defined(TEASENSE_EMBEDDED)
#elif defined(__x86_64__) || defined(_M_X64)
#define HAS_SSE2 1
#include <emmintrin.h>
#if defined(__GNUC__)
#define HAS_AVX 1
#endif
#elif defined(__aarch64__)
#define HAS_NEON 1
#endif

#if defined(__SANITIZE_ADDRESS__) /* Checks in every copy of every loop would take minutes to compile. */
#define ALWAYS_INLINE static __attribute__((noinline, unused))
#define UNROLL
#elif defined(__GNUC__) && (__GNUC__ >= 8 || defined(__clang__))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#elif defined(_MSC_VER)
#define ALWAYS_INLINE static __forceinline
#define UNROLL
#else
#define ALWAYS_INLINE static inline
#define UNROLL
#endif

/* Declares that a loop's iterations access disjoint memory, so that the compiler vectorises it. */
#if defined(__GNUC__) && !defined(__clang__)
#define INDEPENDENT _Pragma("GCC ivdep")
#else
#define INDEPENDENT
#endif

typedef struct {
    void (*learn)(teasense_som_map *, const float *, size_t, ptrdiff_t, const float *, int, int32_t *);
    void (*winners)(teasense_som_map *, const float *, size_t, ptrdiff_t, int32_t *);
    void (*nearest)(const teasense_knn_codebook *, const float *, size_t, ptrdiff_t, int, float *, uint64_t *,
                    int32_t *, float *);
    void (*distances)(const teasense_knn_prototypes *, const float *, size_t, ptrdiff_t, float *, float *);
    void (*moments)(const teasense_cues_rows *, const int64_t *, size_t, float *, float *, float *);
    void (*correlations)(const float *, int, size_t, const int32_t *, int, ptrdiff_t, float *);
    void (*body)(const float *, const float *, int, size_t, const int32_t *, int, ptrdiff_t, float *);
    size_t (*track_ranges)(const teasense_scaling_table *, const float *, size_t, ptrdiff_t, const double *, int *);
} path_loops;

extern const path_loops path_plain, path_sse2, path_neon, path_avx2, path_avx512;
const path_loops *select_path(int path);

/* Brings `gamma`, `gaussian` and `radius` up to date with `steps`. */
void update_som_schedule(teasense_som_map *map);

/* Gamma and sigma change once in this many steps, which takes the exponentials out of the hot loop. */
enum { STAGE_STEPS = 16 };

static inline int is_present(float value) { return fabsf(value) <= TEASENSE_MAX_VALUE; }
static inline int min_int(int a, int b) { return a < b ? a : b; }
static inline int max_int(int a, int b) { return a > b ? a : b; }
static inline int round_up_to_tiles(int count) { return (count + TEASENSE_TILE - 1) / TEASENSE_TILE * TEASENSE_TILE; }

/* NaN stays NaN. */
static inline float clip_float(float value, float minimum, float maximum) {
    value = minimum > value ? minimum : value;
    return maximum < value ? maximum : value;
}

/* Returns the number of rows from `first` to `count`, at most `maximum`. */
static inline int count_remaining(size_t count, size_t first, int maximum) {
    return count - first < (size_t)maximum ? (int)(count - first) : maximum;
}

/* Returns the offset of a unit's first dimension in tiled storage. */
static inline size_t get_tiled_offset(size_t unit, int dim) {
    return unit / TEASENSE_TILE * TEASENSE_TILE * (size_t)dim + unit % TEASENSE_TILE;
}

static inline int find_lowest_bit(uint32_t bits) {
#if defined(__GNUC__)
    return __builtin_ctz(bits);
#else
    int bit = 0;
    while (!(bits >> bit & 1)) bit++;
    return bit;
#endif
}

/* A constant channel decays weights and memories into subnormals, which are very slow on many x86 chips. */
#ifdef HAS_SSE2
static inline unsigned flush_subnormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
    return mode;
}
static inline void restore_subnormals(unsigned mode) { _mm_setcsr(mode); }
#else
static inline unsigned flush_subnormals(void) { return 0; }
static inline void restore_subnormals(unsigned mode) { (void)mode; }
#endif

#endif
