/* Puts a board's ticks on the host's clock. The method is at the top of protocol/timing.py. */
#include <math.h>

#include "teasense.h"

enum {
    SECOND_US = 1000000,
    DRIFT_DIVISOR = 128,     /* Follows a board up to 0.8% slow: crystals are within 0.01%, ceramic resonators 0.5%. */
    SLEW_DIVISOR = 16,       /* Time is compressed by at most 6% to reduce an excessive offset. */
    STEP_US = 2 * SECOND_US, /* A smaller step of the host's clock is absorbed like drift. */
    LATE_TIMEOUT_US = 3 * SECOND_US, /* A backlog drains faster, so longer lateness indicates a clock step. */
    MAX_BACKLOG_US = 60 * SECOND_US, /* A board that jumps further ahead of the host has been reset. */
    TICK_MASK = 0x3FFFFFFF
};

/* 30,000 years: sums of a few such times stay within 64 bits. */
static const double MAX_TIME_US = 1e18;

static int64_t min_int64(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t max_int64(int64_t a, int64_t b) { return a > b ? a : b; }

static int64_t round_us(double us) { return llrint(fabs(us) < MAX_TIME_US ? us : copysign(MAX_TIME_US, us)); }

/* Finds the frame's span on the board's own clock, and whether either clock has jumped before it. */
static void count_ticks(teasense_timing_base *base, double tick_us, int64_t tick, int64_t count,
                        teasense_timing_frame *frame) {
    const int64_t wait_us = frame->arrival_us - base->arrival_us, gap = (tick - base->next_tick) & TICK_MASK;
    frame->steps_back = wait_us < -STEP_US;
    frame->is_discontinuous = !base->is_streaming || frame->steps_back || gap > TICK_MASK / 2 ||
                              gap * tick_us > (double)(wait_us + MAX_BACKLOG_US);
    base->elapsed_ticks = (frame->is_discontinuous ? 0 : base->elapsed_ticks + gap) + count;
    base->next_tick = tick + count;
    base->arrival_us = frame->arrival_us;
    base->is_streaming = 1;
    frame->start_us = round_us((base->elapsed_ticks - count) * tick_us);
    frame->end_us = round_us(base->elapsed_ticks * tick_us);
    frame->lag_us = frame->arrival_us - frame->end_us + round_us(tick_us);
}

/* Starts a segment without clock jumps. It overlaps the previous one only if host time stepped back. */
static void start_segment(teasense_timing_base *base, const teasense_timing_frame *frame) {
    if (frame->steps_back) base->end_us = -round_us(MAX_TIME_US);
    base->envelope_us = frame->lag_us;
    base->offset_us = max_int64(frame->lag_us, min_int64(base->end_us, round_us(MAX_TIME_US)) - frame->start_us);
    base->streamed_us = 0;
    base->is_late = 0;
}

/* Maps the frame to host time. Returns 0, without mapping it, if the host's clock has stepped forward. */
static int map_to_host_time(teasense_timing_base *base, teasense_timing_frame *frame) {
    const int64_t streamed_us = base->streamed_us + frame->end_us - frame->start_us;
    const int64_t rise_us = streamed_us / DRIFT_DIVISOR - base->streamed_us / DRIFT_DIVISOR;
    const int64_t fall_us = streamed_us / SLEW_DIVISOR - base->streamed_us / SLEW_DIVISOR;
    base->envelope_us = min_int64(frame->lag_us, base->envelope_us + rise_us);
    if (!base->is_late) base->late_since_us = frame->arrival_us;
    base->is_late = frame->lag_us - base->envelope_us > STEP_US;
    if (base->is_late && frame->arrival_us - base->late_since_us >= LATE_TIMEOUT_US) return 0;

    /* A frame starts with the previous frame's final offset, so it never precedes the reported `until`. */
    frame->start_us += base->offset_us;
    base->offset_us = max_int64(base->envelope_us, base->offset_us - fall_us);
    base->end_us = frame->end_us += base->offset_us;
    base->streamed_us = streamed_us;
    return 1;
}

void teasense_timestamp_frames(teasense_timing_base *base, double tick_hz, size_t count, const int64_t *ticks,
                               const int64_t *counts, const int64_t *frame_ends, size_t read_count,
                               const int64_t *read_ends, const double *arrivals, teasense_timing_frame *frames) {
    const double tick_us = SECOND_US / tick_hz;
    for (size_t read = 0, first = 0, stop = 0; read < read_count; read++, first = stop) {
        for (; stop < count && (frame_ends[stop] <= read_ends[read] || read == read_count - 1); stop++) {
            frames[stop].arrival_us = round_us(arrivals[read] * SECOND_US);
            count_ticks(base, tick_us, ticks[stop], counts[stop], frames + stop);
        }
        /* Of frames in one read, only the last measures the lag: the others were buffered until it arrived. */
        for (teasense_timing_frame *frame = frames + stop; frame - (frames + first) > 1; frame--)
            if (!frame[-1].is_discontinuous) frame[-2].lag_us = frame[-1].lag_us;
        for (teasense_timing_frame *frame = frames + first; frame < frames + stop; frame++) {
            if (frame->is_discontinuous) start_segment(base, frame);
            while (!map_to_host_time(base, frame)) start_segment(base, frame);
        }
    }
}

void teasense_timestamp_ticks(const teasense_timing_frame *frames, size_t count, const int64_t *counts, double *times) {
    for (size_t i = 0; i < count; times += counts[i++]) {
        const int ticks = (int)counts[i];
        const double start_us = (double)frames[i].start_us;
        const double period_us = (double)(frames[i].end_us - frames[i].start_us) / ticks;
        for (int tick = 0; tick < ticks; tick++) times[tick] = (tick * period_us + start_us) / SECOND_US;
    }
}
