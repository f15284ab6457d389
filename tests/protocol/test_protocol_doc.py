import re
from pathlib import Path

import numpy as np

from teasense.core.readings import Channel
from teasense.formats.capture import MAGIC
from teasense.protocol.link import Link

PROTOCOL_DOC = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text(encoding="utf-8")


def test_documented_example_decodes():
    hello, hex_dump = re.findall(r"```\w+\n(.*?)\n```", PROTOCOL_DOC, re.DOTALL)
    link = Link()
    (block,) = link.receive(
        bytes.fromhex(re.sub("#.*", "", hex_dump).replace("JSON", hello.encode().hex())), 0.02
    )
    assert block.channels == (Channel("x", 100, "g"), Channel("door", 50, binary=True))
    assert block.times.tolist() == [0, 0.01, 0.02]
    np.testing.assert_allclose(block.values, [[0, 0], [0.5, np.nan], [np.nan, 1]], atol=1e-6)
    assert link.skipped.counts == {"readings that x did not answer": 1}


def test_documented_capture_magic_matches():
    assert f"the {len(MAGIC)} bytes `{repr(MAGIC)[2:-1]}`" in PROTOCOL_DOC
