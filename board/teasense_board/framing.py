"""The constants of docs/protocol.md, shared with the host."""

PROTOCOL_VERSION = 1
SYNC = b"\xf5\xc1"  # Neither byte occurs in UTF-8, so text never looks like a frame.
HEADER_SIZE = 12
CRC_SIZE = 4
SEQUENCE_MASK = 0xFFFF
TICK_MASK = 0x3FFFFFFF  # Larger integers allocate on a 32-bit board.

HELLO = 1
SAMPLES = 2
REPLY = 3
CUES = 4

SAMPLES_PREFIX_SIZE = 6
CUES_PREFIX_SIZE = 6
MISSING_SAMPLE = 0xFFFF
