/* Finds the frames of docs/protocol.md in a run of bytes. */
#include "bytes.h"

enum {
    SYNC_FIRST = 0xF5,
    SYNC_SECOND = 0xC1,
    CHECKED_SIZE = 6, /* Sync, length, type and the header check. */
    HEADER_SIZE = 12,
    CRC_SIZE = 4
};

/* Returns the size of the frame at `bytes`, 0 if there is none, or SIZE_MAX if more bytes are needed. */
static size_t parse_size(const uint8_t *bytes, size_t available) {
    if (bytes[0] != SYNC_FIRST || (available > 1 && bytes[1] != SYNC_SECOND)) return 0;
    if (available < CHECKED_SIZE) return SIZE_MAX;
    size_t payload_size = read_le16(bytes + 2);
    if ((bytes[2] ^ bytes[3] ^ bytes[4] ^ bytes[5]) != 0xFF || payload_size > TEASENSE_MAX_PAYLOAD_SIZE) return 0;
    return HEADER_SIZE + payload_size + CRC_SIZE;
}

size_t teasense_scan_frames(const uint8_t *data, size_t size, const uint32_t *crc_table, int64_t *starts,
                            size_t capacity, size_t *consumed, size_t *damaged) {
    size_t frame_count = 0, index = 0;
    /* The scan continues past an incomplete frame: a valid frame after it proves that it was truncated. Until then,
     * nothing from its start on is consumed or counted. */
    size_t incomplete_start = SIZE_MAX, pending_damaged = 0;
    *damaged = 0;
    while (index < size && frame_count < capacity) {
        size_t frame_size = parse_size(data + index, size - index);
        if (frame_size == 0) {
            index++;
        } else if (frame_size > size - index) {
            if (incomplete_start == SIZE_MAX) incomplete_start = index;
            pending_damaged++;
            index++;
        } else if (compute_crc32(data + index, frame_size - CRC_SIZE, crc_table) !=
                   read_le32(data + index + frame_size - CRC_SIZE)) {
            if (incomplete_start == SIZE_MAX) ++*damaged;
            else pending_damaged++;
            index++;
        } else {
            *damaged += pending_damaged;
            pending_damaged = 0;
            incomplete_start = SIZE_MAX;
            starts[frame_count++] = (int64_t)index;
            index += frame_size;
        }
    }
    *consumed = incomplete_start == SIZE_MAX ? index : incomplete_start;
    return frame_count;
}

void teasense_read_frame_fields(const uint8_t *data, const int64_t *starts, size_t count, int64_t *fields) {
    for (size_t i = 0; i < count; i++) {
        const uint8_t *frame = data + starts[i];
        const int64_t start = starts[i] + HEADER_SIZE, size = read_le16(frame + 2);
        const int64_t header[TEASENSE_FRAME_HEADER_FIELDS] = {
            start, size, start + size + CRC_SIZE, frame[4], read_le16(frame + 6), read_le32(frame + 8)};
        int64_t *field = fields + i;
        for (int k = 0; k < TEASENSE_FRAME_HEADER_FIELDS; k++, field += count) *field = header[k];
        for (int k = 0; k < TEASENSE_FRAME_PREFIX_WORDS; k++)
            field[k * count] = 2 * k + 2 <= size ? read_le16(data + start + 2 * k) : -1;
    }
}
