import inspect

import pytest

from teasense import Recogniser


@pytest.mark.parametrize("name", [name for name in vars(Recogniser) if not name.startswith("_")])
def test_recogniser_annotations_resolve(name):
    member = vars(Recogniser)[name]
    assert "return" in inspect.get_annotations(member.fget if isinstance(member, property) else member)
