/* Little-endian reads and CRC-32, for frames and capture records. */
#ifndef TEASENSE_BYTES_H
#define TEASENSE_BYTES_H

#include "teasense.h"

static inline uint16_t read_le16(const uint8_t *bytes) { return (uint16_t)(bytes[0] | bytes[1] << 8); }
static inline uint32_t read_le32(const uint8_t *bytes) {
    return read_le16(bytes) | (uint32_t)read_le16(bytes + 2) << 16;
}

/* Processes `width` >= 4 bytes. table[256 * k + b] is the CRC of the byte b followed by k zero bytes. */
static inline uint32_t update_crc32(uint32_t crc, const uint8_t *bytes, const int width, const uint32_t *table) {
    uint32_t tail = 0, head = 0; /* separate, because only `head` depends on the previous slice */
    for (int index = 4; index < width; index++) tail ^= table[256 * (width - 1 - index) + bytes[index]];
    crc ^= read_le32(bytes);
    for (int index = 0; index < 4; index++) head ^= table[256 * (width - 1 - index) + (crc >> 8 * index & 0xFF)];
    return tail ^ head;
}

static inline uint32_t compute_crc32(const uint8_t *bytes, size_t size, const uint32_t *table) {
    uint32_t crc = 0xFFFFFFFFu;
    for (; size >= TEASENSE_CRC_SLICES; bytes += TEASENSE_CRC_SLICES, size -= TEASENSE_CRC_SLICES)
        crc = update_crc32(crc, bytes, TEASENSE_CRC_SLICES, table);
    for (; size >= 4; bytes += 4, size -= 4) crc = update_crc32(crc, bytes, 4, table);
    for (; size; bytes++, size--) crc = table[(crc ^ *bytes) & 0xFF] ^ crc >> 8;
    return ~crc;
}

#endif
