"""One model over several data sets."""

from typing import Any

import pymc as pm

from bayes_decontam.blocks.class_conditional import coordinates
from bayes_decontam.data import Data


class DataSet(pm.Model):
    """The part of a model that describes one of several data sets with the same classes.

    Open it inside the whole model, as ``with DataSet(name, data):``. As in any named
    ``pm.Model``, its variables are called ``name::pi`` and so on. It also has rungs of its own,
    since their number grows with the rows.
    """

    def __init__(self, name: str, data: Data) -> None:
        coords = coordinates(data)
        rungs = coords.pop("rung")
        super().__init__(name=name, coords=coords)
        self.add_coord(self.name_for("rung"), rungs)

    @property
    def dim_lengths(self) -> dict[str, Any]:
        """The length of each dimension, with these rungs under their plain name too."""
        lengths: dict[str, Any] = super().dim_lengths
        own = self.name_for("rung")
        return lengths | {"rung": lengths[own]} if own in lengths else lengths

    def add_named_variable(self, var: Any, dims: Any = None) -> None:
        """Add a variable, whose dimension ``rung`` is this data set's."""
        if dims is not None:
            names = (dims,) if isinstance(dims, str) else dims
            dims = tuple(self.name_for(dim) if dim == "rung" else dim for dim in names)
        super().add_named_variable(var, dims)
