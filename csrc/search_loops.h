/* Shared vector routines. Compiled once per vector path: see path.h. */
#ifndef TEASENSE_SEARCH_LOOPS_H
#define TEASENSE_SEARCH_LOOPS_H

/* Vectors summed side by side: enough to hide a multiply-add's latency, few enough to stay in registers. */
enum { GROUP_SIZE = 4 };

/* Returns the offset of a group's vector `v` from its first. Wide vectors extend into the next tile. */
INLINE ptrdiff_t get_group_offset(int v, ptrdiff_t dim) {
    return v * LANES / TEASENSE_TILE * TEASENSE_TILE * dim + v * LANES % TEASENSE_TILE;
}

/* Writes the first `count` lanes, `stride` floats apart. */
INLINE void scatter(float *output, ptrdiff_t stride, int count, vec a) {
    float lanes[LANES];
    v_store(lanes, a);
    for (int lane = 0; lane < count; lane++) output[lane * stride] = lanes[lane];
}

/* Whether no value of the row is missing. */
INLINE int is_complete(const float *x, ptrdiff_t dim) {
    const uint32_t every_lane = (1u << LANES) - 1;
    if (dim < LANES) {
        for (int d = 0; d < dim; d++)
            if (!is_present(x[d])) return 0;
        return 1;
    }
    uint32_t lanes = v_mask_le(v_abs(v_load(x + dim - LANES)), v_broadcast(TEASENSE_MAX_VALUE));
    for (ptrdiff_t d = 0; d < dim - LANES; d += LANES)
        lanes &= v_mask_le(v_abs(v_load(x + d)), v_broadcast(TEASENSE_MAX_VALUE));
    return lanes == every_lane;
}

/* One bit for each of a tile's distances, set where it is at most `bound`. */
INLINE uint32_t compare_tile(const float *distances, vec bound) {
    uint32_t bits = 0;
    UNROLL for (int index = 0; index < TEASENSE_TILE; index += LANES)
        bits |= v_mask_le(v_load(distances + index), bound) << index;
    return bits;
}

#endif
