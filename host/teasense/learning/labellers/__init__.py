"""Labellers: compute votes for contexts from the maps' prototypes."""

from collections.abc import Callable, Sequence
from functools import partial

from teasense.learning.hierarchy import Hierarchy
from teasense.learning.labellers.association import AssociationLabeller
from teasense.learning.labellers.base import Labeller as Labeller
from teasense.learning.labellers.base import PrototypeSet as PrototypeSet
from teasense.learning.labellers.knn import KnnLabeller
from teasense.learning.labellers.lvq import fit_lvq
from teasense.learning.labellers.rbf import RbfLabeller

_FACTORIES: dict[str, Callable[[PrototypeSet], Labeller]] = {
    "knn": KnnLabeller,
    **{f"lvq{rule}": partial(fit_lvq, rule=rule) for rule in (1, 2, 3)},
    "rbf": RbfLabeller,
}
LABELLERS = tuple(dict.fromkeys(("knn", "association", *_FACTORIES)))


def create_labeller(
    name: str, prototypes: PrototypeSet, maps: Hierarchy, context_ids: Sequence[int]
) -> Labeller:
    return AssociationLabeller(maps, context_ids) if name == "association" else _FACTORIES[name](prototypes)
