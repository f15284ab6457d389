/* Finds the records of a capture file (docs/protocol.md) in a run of bytes. */
#include <string.h>

#include "bytes.h"

enum { MARKER_SIZE = 4, CRC_OFFSET = 4, KIND_OFFSET = 8, DESCRIPTION_SIZE_OFFSET = 9, DATA_SIZE_OFFSET = 13 };

/* Returns the size of the record at `bytes`, or of its head if that is incomplete; 0 if there is no record. */
static size_t parse_size(const uint8_t *bytes, size_t available) {
    if (memcmp(bytes, "\xF5REC", available < MARKER_SIZE ? available : MARKER_SIZE)) return 0;
    if (available < TEASENSE_CAPTURE_HEAD_SIZE) return TEASENSE_CAPTURE_HEAD_SIZE;
    const size_t description = read_le32(bytes + DESCRIPTION_SIZE_OFFSET), data = read_le32(bytes + DATA_SIZE_OFFSET);
    if (description > TEASENSE_CAPTURE_MAX_PART_SIZE || data > TEASENSE_CAPTURE_MAX_PART_SIZE) return 0;
    return TEASENSE_CAPTURE_HEAD_SIZE + description + data;
}

size_t teasense_scan_capture(teasense_capture_search *search, const uint8_t *data, size_t size, int is_last,
                             const uint32_t *crc_table, teasense_capture_record *records) {
    size_t record_count = 0, index = 0;
    search->required_size = 0;
    while (index < size && search->scan_budget_bytes >= 0) {
        const uint8_t *head = data + index;
        const size_t available = size - index, record_size = parse_size(head, available);
        if (record_size > available && !is_last) {
            search->required_size = record_size;
            break;
        }
        size_t checked_size = record_size; /* the head and the description, which the CRC covers */
        if (record_size && available >= TEASENSE_CAPTURE_HEAD_SIZE) checked_size -= read_le32(head + DATA_SIZE_OFFSET);
        if (record_size && checked_size <= available) {
            if (compute_crc32(head + KIND_OFFSET, checked_size - KIND_OFFSET, crc_table) ==
                read_le32(head + CRC_OFFSET)) {
                records[record_count++] = (teasense_capture_record){
                    head[KIND_OFFSET], index + TEASENSE_CAPTURE_HEAD_SIZE, index + checked_size, index + record_size};
                search->damaged_count += search->region_status != TEASENSE_CAPTURE_VALID;
                search->region_status = record_size > available ? TEASENSE_CAPTURE_TRUNCATED : TEASENSE_CAPTURE_VALID;
                index += record_size > available ? available : record_size;
                continue;
            }
            search->scan_budget_bytes -= (int64_t)checked_size;
        }
        if (search->region_status == TEASENSE_CAPTURE_VALID)
            search->region_status = checked_size > available ? TEASENSE_CAPTURE_TRUNCATED : TEASENSE_CAPTURE_DAMAGED;
        index++;
    }
    search->consumed = index;
    return record_count;
}
