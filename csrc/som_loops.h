/* The maps' hot loops. Compiled once for each vector path: see path.h.
 *
 *   y_i = (1 - alpha) y_i + alpha (x - w_i)     winner = argmin |y_i|     w_i += gamma h(i, winner) y_i
 *
 * One sweep over the units makes a row's update and the next row's search, so each weight is loaded once a
 * step. Fused or not, a unit sees the same operations in the same order, so block cuts change no bit. */
#include "search_loops.h"

/* What a sweep does. Always a compile-time constant, so that each combination becomes a loop of its own. */
enum { UPDATE = 1, SEARCH = 2, RECURRENT = 4, HAS_GAPS = 8 };

/* Maps of more floats than this overflow a 32 KiB first-level cache. */
enum { CACHED_FLOATS = 7 * 1024 };

/* A lone last vector joins the group before it, if groups are whole tiles: alone it would wait on its own sums. */
enum { GROUP_SPAN = GROUP_SIZE * LANES, MAX_WIDTH = GROUP_SIZE + (GROUP_SPAN % TEASENSE_TILE == 0) };

/* Bounded by a constant too, so that it is unrolled and the vectors stay in registers whatever the width. */
#define EACH_VECTOR(v, width)                  \
    UNROLL for (int v = 0; v < MAX_WIDTH; v++) \
        if (v < (width))

typedef struct {
    const float *update_row; /* the row that units move towards */
    const float *search_row; /* the row to SEARCH for */
    float alpha;             /* of `search_row` */
    int winner;              /* of `update_row` */
    int first, last;         /* only units in [first, last) can move */
    int backwards;
} sweep_state;

/* Each lane's least distance so far, and the lowest unit that has it. A float holds any unit's index exactly. */
typedef struct {
    vec distances, units;
} candidates;

#define FOUR_FROM(n) n, n + 1, n + 2, n + 3
#define SIXTEEN_FROM(n) FOUR_FROM(n), FOUR_FROM(n + 4), FOUR_FROM(n + 8), FOUR_FROM(n + 12)
static const float UNIT_OFFSETS[] = {SIXTEEN_FROM(0), SIXTEEN_FROM(16), SIXTEEN_FROM(32), SIXTEEN_FROM(48),
                                     SIXTEEN_FROM(64)};

/* gamma h(i, winner) depends only on i - winner and on whether unit i is left of the winner's column, so two tables
 * serve every winner. Returns the entry for i = winner in one of them. */
INLINE float *get_neighbourhood_table(const teasense_som_map *map, int left) {
    return map->neighbourhood_weights + map->rows * map->cols +
           left * ((2 * map->rows + 1) * map->cols + TEASENSE_TILE);
}

/* The Gaussian is a row's factor times a column's. Rows beyond `radius` are zero already. */
INLINE void tabulate_neighbourhood(const teasense_som_map *map, int radius) {
    const int rows = map->rows, cols = map->cols;
    const float gamma = map->gamma, *peak = map->gaussian + max_int(rows, cols);
    float *right = get_neighbourhood_table(map, 0), *left = get_neighbourhood_table(map, 1);
    /* A row's last store runs over, and the next row's stores then overwrite that part. */
    const int last_row = min_int(radius + 1, rows - 1);
    for (int r = -min_int(radius, rows - 1); r <= last_row; r++) {
        const vec height = v_broadcast(gamma * peak[r]);
        for (int c = 0; c < cols; c += LANES) {
            v_store(right + r * cols + c, v_mul(height, v_load(peak + c)));
            v_store(left + r * cols + c - cols, v_mul(height, v_load(peak + c - cols)));
        }
    }
}

INLINE vec load_learning_rates(const teasense_som_map *map, ptrdiff_t unit, const int offset, ptrdiff_t winner) {
    const vec right = v_load(get_neighbourhood_table(map, 0) + (unit - winner) + offset);
    const vec left = v_load(get_neighbourhood_table(map, 1) + (unit - winner) + offset);
    const vec rates = v_select_le(v_broadcast(map->columns[winner]), v_load(map->columns + unit + offset), right, left);
    return v_zero_flagged(map->pinned + unit + offset, rates);
}

/* Sweeps `width` vectors of units from `unit`. */
INLINE candidates sweep_group(const teasense_som_map *map, const sweep_state *state, ptrdiff_t unit, const int width,
                              const int mode) {
    const int dim = map->dim;
    float *w = map->weights + get_tiled_offset(unit, dim);
    float *y = mode & RECURRENT ? map->memory + get_tiled_offset(unit, dim) : w;
    const vec alpha = v_broadcast(state->alpha), decay = v_broadcast(1.0f - state->alpha);
    vec rates[MAX_WIDTH], sum[MAX_WIDTH];
    UNROLL for (int v = 0; v < MAX_WIDTH; v++) rates[v] = sum[v] = v_broadcast(INFINITY);

    EACH_VECTOR(v, width) {
        if (mode & UPDATE) rates[v] = load_learning_rates(map, unit, v * LANES, state->winner);
        sum[v] = v_load(map->padding_penalty + unit + v * LANES);
    }
    for (ptrdiff_t d = 0; d < dim; d++, w += TEASENSE_TILE, y += TEASENSE_TILE) {
        const int update = mode & UPDATE && (!(mode & HAS_GAPS) || is_present(state->update_row[d]));
        const int search = mode & SEARCH && (!(mode & HAS_GAPS) || is_present(state->search_row[d]));
        const vec update_row = v_broadcast(update ? state->update_row[d] : 0.0f);
        const vec search_row = v_broadcast(search ? state->search_row[d] : 0.0f);
        EACH_VECTOR(v, width) {
            vec weight = v_load(w + get_group_offset(v, dim));
            const vec memory = mode & RECURRENT ? v_load(y + get_group_offset(v, dim)) : weight;
            if (update) {
                weight = v_mul_add(rates[v], mode & RECURRENT ? memory : v_sub(update_row, weight), weight);
                v_store(w + get_group_offset(v, dim), weight);
            }
            if (search) {
                vec error = v_sub(search_row, weight);
                if (mode & RECURRENT) {
                    error = v_mul_add(alpha, error, v_mul(decay, memory));
                    v_store(y + get_group_offset(v, dim), error);
                }
                sum[v] = v_mul_add(error, error, sum[v]);
            } else if (mode & SEARCH && mode & RECURRENT) {
                /* A missing value's memory still fades. */
                v_store(y + get_group_offset(v, dim), v_mul(decay, memory));
            }
        }
    }
    candidates best = {sum[0], v_load(UNIT_OFFSETS)};
    EACH_VECTOR(v, width) {
        if (v == 0) continue;
        best.units = v_select_le(best.distances, sum[v], best.units, v_load(UNIT_OFFSETS + v * LANES));
        best.distances = v_min_distance(best.distances, sum[v]);
    }
    best.units = v_add(best.units, v_broadcast((float)unit));
    return best;
}

/* Like `sweep_group`, but updates the units only if some are within the neighbourhood radius. */
INLINE candidates sweep_near(const teasense_som_map *map, const sweep_state *state, int unit, const int width,
                             const int mode) {
    const int is_near = (unit + width * LANES > state->first) & (unit < state->last);
    /* Updating one vector at a rate of zero costs less than a mispredicted branch. */
    if (mode & UPDATE && (is_near || width == 1)) return sweep_group(map, state, unit, width, mode);
    return sweep_group(map, state, unit, mode & SEARCH ? width : 0, mode & ~UPDATE);
}

/* Returns the units whose distance is at most `bound`, and infinity in the other lanes. */
INLINE vec select_units(candidates lanes, vec bound) {
    return v_select_le(lanes.distances, bound, lanes.units, v_broadcast(INFINITY));
}

#ifndef HAS_ARGMIN
/* Returns the lowest of the `units` that have the least of `distances`. */
INLINE float v_argmin(vec distances, vec units) {
    float lanes[LANES];
    v_store(lanes, v_reduce_min(select_units((candidates){distances, units}, v_reduce_min(distances))));
    return lanes[0];
}
#endif

/* Sweeps the whole map. Returns the winner if it searches: of equals, the lowest unit. */
INLINE int32_t sweep_map(const teasense_som_map *map, const sweep_state *state, const int mode) {
    const int units = map->rows * map->cols;
    const int last = max_int(units - 1 - (MAX_WIDTH - GROUP_SIZE) * LANES, 0) / GROUP_SPAN * GROUP_SPAN;
    const int last_width = (units - last + LANES - 1) / LANES;
    candidates best = {v_broadcast(INFINITY), v_broadcast(INFINITY)};
    for (int done = 0; done <= last; done += GROUP_SPAN) {
        const int unit = state->backwards ? last - done : done, width = unit < last ? GROUP_SIZE : last_width;
        candidates group; /* The usual widths get loops of their own. */
        if (!(mode & HAS_GAPS) && width == GROUP_SIZE) group = sweep_near(map, state, unit, GROUP_SIZE, mode);
        else if (!(mode & HAS_GAPS) && width == MAX_WIDTH) group = sweep_near(map, state, unit, MAX_WIDTH, mode);
        else if (!(mode & HAS_GAPS) && width == 3) group = sweep_near(map, state, unit, 3, mode);
        else if (!(mode & HAS_GAPS) && width == 1) group = sweep_near(map, state, unit, 1, mode);
        else group = sweep_near(map, state, unit, width, mode);
        best.units = v_min_distance(select_units(best, group.distances), select_units(group, best.distances));
        best.distances = v_min_distance(best.distances, group.distances);
    }
    if (!(mode & SEARCH)) return 0;
    const float winner = v_argmin(best.distances, best.units);
    return winner < (float)units ? (int32_t)winner : (int32_t)units - 1;
}

INLINE void learn_rows(teasense_som_map *shared, const float *x, size_t count, ptrdiff_t stride, const float *alphas,
                       int frozen, int32_t *winners, const int kind) {
    const teasense_som_map copy = *shared, *map = &copy; /* vector stores could alias the original and force reloads */
    const int dim = map->dim;
    const int is_large = map->rows * map->cols * dim * (kind & RECURRENT ? 2 : 1) > CACHED_FLOATS;
    sweep_state state = {x, x, alphas ? alphas[0] : map->alpha, 0, 0, 0, 0};
    /* Short rows are much faster to check as one array than one by one. */
    const int all_complete = dim <= LANES && stride == dim && is_complete(x, (ptrdiff_t)count * dim);
    int is_row_complete = all_complete || is_complete(x, dim);
    int32_t winner =
        is_row_complete ? sweep_map(map, &state, kind | SEARCH) : sweep_map(map, &state, kind | SEARCH | HAS_GAPS);

    for (size_t i = 1;; i++) {
        winners[i - 1] = winner;
        if (!frozen) {
            if (shared->steps / STAGE_STEPS != shared->stage) {
                const int previous_radius = shared->radius;
                update_som_schedule(shared);
                tabulate_neighbourhood(shared, max_int(previous_radius, shared->radius));
            }
            const int radius = shared->radius * (map->cols + 1);
            state.winner = winner;
            state.first = winner - radius;
            state.last = winner + radius + 1;
            shared->steps++;
        }
        state.update_row = state.search_row;
        state.backwards ^= is_large; /* begin where the last sweep ended, with what is still in the cache */
        if (i == count) break;
        state.search_row += stride;
        if (alphas) state.alpha = alphas[i];
        const int was_complete = is_row_complete;
        is_row_complete = all_complete || is_complete(state.search_row, dim);
        winner = is_row_complete && was_complete ? sweep_map(map, &state, kind | UPDATE | SEARCH)
                                                 : sweep_map(map, &state, kind | UPDATE | SEARCH | HAS_GAPS);
    }
    sweep_map(map, &state, kind | UPDATE | HAS_GAPS);
}

static TARGET void learn_som(teasense_som_map *map, const float *x, size_t count, ptrdiff_t stride, const float *alphas,
                             int frozen, int32_t *winners) {
    if (map->memory) learn_rows(map, x, count, stride, alphas, frozen, winners, RECURRENT);
    else learn_rows(map, x, count, stride, alphas, frozen, winners, 0);
}

static TARGET void find_winners(teasense_som_map *shared, const float *x, size_t count, ptrdiff_t stride,
                                int32_t *winners) {
    const teasense_som_map copy = *shared, *map = &copy;
    for (size_t i = 0; i < count; i++) {
        const float *row = x + (ptrdiff_t)i * stride;
        const sweep_state state = {row, row, 1.0f, 0, 0, 0, (int)(i & 1)};
        winners[i] =
            is_complete(row, map->dim) ? sweep_map(map, &state, SEARCH) : sweep_map(map, &state, SEARCH | HAS_GAPS);
    }
}
