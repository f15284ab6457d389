/* Randomised decision trees, grown on demand: a node is split when a query first reaches it. Each node has its own
 * seed and its own range of examples, so a tree does not depend on the order of the queries. An example that is
 * inserted later keeps the splits made so far, and lets its leaf be split again. */
#include "path.h"

enum { UNSPLIT = -1, LEAF = -2, MIXED = -1, PROBE_COUNT = 64, PAIR_ATTEMPT_COUNT = 8, CUE_ATTEMPT_COUNT = 32 };
enum { LANE_COUNT = 16 };
enum { BATCH_SIZE = 512 }; /* rows, which stay in the CPU cache while every tree reads them */

/* Returns a uniform integer below `limit`, from a 64-bit linear congruential generator (Knuth's MMIX). */
static uint32_t draw_integer(uint64_t *seed, uint32_t limit) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(((*seed >> 32) * limit) >> 32);
}

static const float *get_example(const teasense_forest *forest, int32_t index) {
    return forest->examples + (size_t)index * forest->cue_count;
}

void teasense_select_columns(const float *rows, size_t count, int dim, const int32_t *columns, int column_count,
                             float *selected) {
    for (size_t row = 0; row < count; row++, rows += dim, selected += column_count) {
        for (int i = 0; i < column_count; i++) selected[i] = columns[i] < 0 ? 0 : rows[columns[i]];
        for (int i = 0; i < column_count; i++) selected[i] = fabsf(selected[i]) <= TEASENSE_MAX_VALUE ? selected[i] : 0;
    }
}

static teasense_forest_node *get_nodes(const teasense_forest *forest, int tree) {
    return forest->nodes + (size_t)tree * 2 * forest->capacity;
}

static int32_t *get_members(const teasense_forest *forest, int tree) {
    return forest->members + (size_t)tree * forest->capacity;
}

/* Evenly spaced members of a node, grouped by class. Candidate splits are scored on them alone. */
typedef struct {
    const float *rows[PROBE_COUNT];
    float weights[PROBE_COUNT], class_weights[PROBE_COUNT];
    int class_ends[PROBE_COUNT], class_count;
} probe_set;

static void select_probes(const teasense_forest *forest, const int32_t *members, int count, probe_set *probes) {
    const int stride = (count + PROBE_COUNT - 1) / PROBE_COUNT;
    int32_t previous_class = -1;
    probes->class_count = 0;
    for (int i = 0, probe = 0; i < count; i += stride, probe++) {
        const int32_t member = members[i];
        if (forest->classes[member] != previous_class) probes->class_weights[probes->class_count++] = 0;
        previous_class = forest->classes[member];
        probes->rows[probe] = get_example(forest, member);
        probes->weights[probe] = forest->weights[member];
        probes->class_weights[probes->class_count - 1] += forest->weights[member];
        probes->class_ends[probes->class_count - 1] = probe + 1;
    }
}

/* Splits that are scored together, one in each lane of a vector. */
typedef struct {
    int cues[LANE_COUNT];
    float thresholds[LANE_COUNT], purities[LANE_COUNT];
} candidate_set;

/* Computes the weighted Gini purity of each split. */
static void compute_purities(const probe_set *probes, candidate_set *candidates) {
    float left_total[LANE_COUNT], right_total[LANE_COUNT];
    float left_squares[LANE_COUNT] = {0}, right_squares[LANE_COUNT] = {0};
    for (int l = 0; l < LANE_COUNT; l++) left_total[l] = right_total[l] = 1e-6f;
    for (int c = 0, probe = 0; c < probes->class_count; c++) {
        float right[LANE_COUNT] = {0};
        for (; probe < probes->class_ends[c]; probe++) {
            const float *row = probes->rows[probe], weight = probes->weights[probe];
            float values[LANE_COUNT];
            for (int l = 0; l < LANE_COUNT; l++) values[l] = row[candidates->cues[l]];
            for (int l = 0; l < LANE_COUNT; l++) right[l] += values[l] > candidates->thresholds[l] ? weight : 0;
        }
        for (int l = 0; l < LANE_COUNT; l++) {
            const float left = probes->class_weights[c] - right[l];
            left_total[l] += left, left_squares[l] += left * left;
            right_total[l] += right[l], right_squares[l] += right[l] * right[l];
        }
    }
    for (int l = 0; l < LANE_COUNT; l++)
        candidates->purities[l] = left_squares[l] / left_total[l] + right_squares[l] / right_total[l];
}

/* Draws a threshold between two members of different classes, so no cue needs a scale. Returns whether it separates
 * them. */
static int draw_candidate(const teasense_forest *forest, const int32_t *members, int count, uint64_t *seed, int *cue,
                          float *threshold) {
    const int32_t first = members[draw_integer(seed, count)];
    int32_t second = first;
    for (int i = 0; i < PAIR_ATTEMPT_COUNT && forest->classes[second] == forest->classes[first]; i++)
        second = members[draw_integer(seed, count)];
    if (forest->classes[second] == forest->classes[first])
        second = members[forest->classes[first] == forest->classes[members[0]] ? count - 1 : 0];
    const float *a = get_example(forest, first), *b = get_example(forest, second);
    int column, attempt = 0;
    do column = forest->cue_pool[draw_integer(seed, forest->pool_size)];
    while (a[column] == b[column] && ++attempt < CUE_ATTEMPT_COUNT);
    const float fraction = (float)(draw_integer(seed, 1023) + 1) / 1024;
    *cue = column, *threshold = a[column] + fraction * (b[column] - a[column]);
    return (a[column] > *threshold) != (b[column] > *threshold);
}

static void choose_split(const teasense_forest *forest, teasense_forest_node *node, const int32_t *members) {
    probe_set probes;
    select_probes(forest, members, node->count, &probes);
    candidate_set candidates = {{0}, {0}, {0}};
    uint64_t seed = node->seed;
    float best_purity = -1;
    for (int remaining_count = forest->candidate_count; remaining_count > 0;) {
        int count = 0;
        for (; remaining_count > 0 && count < LANE_COUNT; remaining_count--)
            count += draw_candidate(forest, members, node->count, &seed, candidates.cues + count,
                                    candidates.thresholds + count);
        compute_purities(&probes, &candidates);
        for (int l = 0; l < count; l++) {
            if (candidates.purities[l] <= best_purity) continue;
            best_purity = candidates.purities[l];
            node->cue = candidates.cues[l], node->threshold = candidates.thresholds[l];
        }
    }
    node->seed = seed;
}

/* Moves the `indices` whose value in `column` is above `threshold` to the end, and returns the count of the others.
 * It is stable, so members stay in order of class, and has no branch that depends on a value. */
static inline int partition_rows(const float *column, size_t stride, float threshold, int32_t *indices, int count,
                                 int32_t *scratch) {
    size_t left_count = 0, right_count = 0;
    for (int i = 0; i < count; i++) {
        const int32_t index = indices[i];
        const size_t is_right = column[index * stride] > threshold;
        indices[left_count] = scratch[right_count] = index;
        left_count += 1 - is_right, right_count += is_right;
    }
    memcpy(indices + left_count, scratch, right_count * sizeof *indices);
    return (int)left_count;
}

static void split_node(const teasense_forest *forest, int tree, teasense_forest_node *node, int32_t *members) {
    const int32_t first_class = forest->classes[members[0]];
    node->cue = LEAF;
    node->child = first_class == forest->classes[members[node->count - 1]] ? first_class : MIXED;
    if (node->child != MIXED || node->count < forest->min_split_count) return;
    choose_split(forest, node, members);
    if (node->cue == LEAF) return;
    const int left_count = partition_rows(forest->examples + node->cue, forest->cue_count, node->threshold, members,
                                          node->count, forest->scratch);
    node->child = forest->node_counts[tree];
    forest->node_counts[tree] += 2;
    teasense_forest_node *children = get_nodes(forest, tree) + node->child;
    children[0] = (teasense_forest_node){node->seed + 1, UNSPLIT, 0, 0, left_count};
    children[1] = (teasense_forest_node){~node->seed, UNSPLIT, 0, 0, node->count - left_count};
}

/* Fills a tree's members by systematic sampling of the examples, and makes its root. */
static void create_root(const teasense_forest *forest, int tree) {
    int32_t *members = get_members(forest, tree);
    uint64_t seed = 0x9E3779B97F4A7C15u * (uint64_t)(tree + 1);
    const uint64_t step = ((uint64_t)forest->example_count << 16) / forest->member_count; /* 16 fraction bits */
    const uint32_t jitter = forest->member_count < forest->example_count ? (uint32_t)step : 0;
    for (int i = 0; i < forest->member_count; i++)
        members[i] = (int32_t)((i * step + draw_integer(&seed, jitter)) >> 16);
    *get_nodes(forest, tree) = (teasense_forest_node){seed, UNSPLIT, 0, 0, forest->member_count};
    forest->node_counts[tree] = 1;
}

void teasense_insert_forest_examples(const teasense_forest *forest, int32_t start, int32_t stop) {
    for (int tree = 0; tree < forest->tree_count; tree++) {
        if (!forest->node_counts[tree]) create_root(forest, tree);
        teasense_forest_node *nodes = get_nodes(forest, tree);
        int32_t *members = get_members(forest, tree);
        for (int32_t example = start; example < stop; example++) {
            const float *x = get_example(forest, example);
            teasense_forest_node *node = nodes;
            int first = 0; /* the index of the node's first member */
            while (node->cue >= 0) {
                const int is_right = x[node->cue] > node->threshold;
                node->count++, node = nodes + node->child;
                if (is_right) first += node->count, node++;
            }
            int index = first + node->count++;
            while (index > first && forest->classes[members[index - 1]] > forest->classes[example]) index--;
            memmove(members + index + 1, members + index, (nodes->count - 1 - index) * sizeof *members);
            members[index] = example, node->cue = UNSPLIT;
        }
    }
}

static void add_leaf_votes(const teasense_forest *forest, const teasense_forest_node *leaf, const int32_t *members,
                           const int32_t *indices, int count, float *votes) {
    const int share_count = leaf->child == MIXED ? leaf->count : 1;
    float total = 0;
    for (int i = 0; i < share_count; i++) total += forest->weights[members[i]];
    for (int i = 0; i < share_count; i++) {
        const float share = forest->weights[members[i]] / total;
        float *class_votes = votes + forest->classes[members[i]];
        for (int j = 0; j < count; j++) class_votes[indices[j] * forest->class_count] += share;
    }
}

/* A node, and the rows that reach it. */
typedef struct {
    teasense_forest_node *node;
    int32_t *members, *indices;
    int count;
} subtree_query;

/* Passes all rows down a tree together, so that their loads and comparisons overlap. */
static void add_tree_votes(const teasense_forest *forest, int tree, const float *rows, int count, float *votes) {
    int32_t indices[BATCH_SIZE], scratch[BATCH_SIZE];
    subtree_query stack[BATCH_SIZE]; /* Its entries have disjoint, non-empty sets of rows. */
    teasense_forest_node *nodes = get_nodes(forest, tree);
    for (int i = 0; i < count; i++) indices[i] = i;
    stack[0] = (subtree_query){nodes, get_members(forest, tree), indices, count};
    for (int depth = 1; depth;) {
        const subtree_query query = stack[--depth];
        teasense_forest_node *node = query.node;
        if (node->cue == UNSPLIT) split_node(forest, tree, node, query.members);
        if (node->cue == LEAF) {
            add_leaf_votes(forest, node, query.members, query.indices, query.count, votes);
            continue;
        }
        const int left_count =
            partition_rows(rows + node->cue, forest->cue_count, node->threshold, query.indices, query.count, scratch);
        teasense_forest_node *left = nodes + node->child;
        if (left_count < query.count)
            stack[depth++] = (subtree_query){left + 1, query.members + left->count, query.indices + left_count,
                                             query.count - left_count};
        if (left_count) stack[depth++] = (subtree_query){left, query.members, query.indices, left_count};
    }
}

void teasense_add_forest_votes(const teasense_forest *forest, const float *rows, size_t count, float *votes) {
    for (size_t first = 0; first < count; first += BATCH_SIZE)
        for (int tree = 0; tree < forest->tree_count; tree++) {
            if (!forest->node_counts[tree]) create_root(forest, tree);
            add_tree_votes(forest, tree, rows + first * forest->cue_count, count_remaining(count, first, BATCH_SIZE),
                           votes + first * forest->class_count);
        }
}
