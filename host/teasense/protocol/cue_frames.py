"""Converts a board's cue vectors, from frames or stored labels, into blocks of precomputed cues."""

import numpy as np
from numpy.typing import NDArray

from teasense.core.errors import TeasenseError
from teasense.core.readings import Float64Array, Readings
from teasense.cues.cue import WINDOW_S
from teasense.cues.precomputed import append_cue_channels, create_cue_block
from teasense.protocol.board_cues import BoardCues
from teasense.protocol.frames import read_words
from teasense.protocol.hello import Hello, parse_hello
from teasense_board.bodies import MISSING
from teasense_board.storage import LABEL_VERSION


class CueUnpacker:
    MISMATCH_ERROR = "the board's cues are not those of this teasense: run `teasense flash`"

    def __init__(self, hello: Hello) -> None:
        self.board_cues = BoardCues(hello)
        self._channels = append_cue_channels(
            hello.channels, [cue.name for cue in self.board_cues.layout.cues]
        )

    def get_vector_sizes(self, checksums: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the vector length of each layout checksum, or 0 for a checksum of other cues."""
        sizes = self.board_cues.sizes
        return np.select([checksums == checksum for checksum in sizes], list(sizes.values()))

    def read_vectors(
        self, data: bytes, starts: NDArray[np.int64], sizes: NDArray[np.int64]
    ) -> NDArray[np.uint16]:
        """Return the vectors at byte offsets `starts`. The slots beyond a vector's size are missing."""
        vectors = np.full((len(starts), self.board_cues.size), MISSING, np.uint16)
        for size in set(sizes.tolist()):
            vectors[sizes == size, :size] = read_words(data, starts[sizes == size], size)
        return vectors

    def decode_block(self, starts: Float64Array, vectors: NDArray[np.uint16], until: float) -> Readings:
        return create_cue_block(self._channels, starts, self.board_cues.decode(vectors), until)


def parse_label(label: bytes) -> tuple[str, Readings]:
    """Return the context name and the cues of a label in the board's format. Times start at 0."""
    try:
        header, hello_payload, data = label.split(b"\n", 2)
        if int(header.split()[0]) > LABEL_VERSION:
            raise TeasenseError("the board's label needs a newer teasense")
        _, checksum, _, name = header.decode().split(" ", 3)
        unpacker = CueUnpacker(parse_hello(hello_payload))
        if not (size := unpacker.board_cues.sizes.get(int(checksum))):
            raise TeasenseError(unpacker.MISMATCH_ERROR)
        vectors = np.frombuffer(data, "<u2").reshape(-1, size)
    except ValueError, IndexError:
        raise TeasenseError("the board's label is malformed") from None
    vectors = np.pad(vectors, ((0, 0), (0, unpacker.board_cues.size - size)), constant_values=MISSING)
    starts = np.arange(len(vectors), dtype=np.float64) * WINDOW_S
    return name, unpacker.decode_block(starts, vectors, len(vectors) * WINDOW_S)
