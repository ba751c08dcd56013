"""The input of a network that takes a table's row."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from noskew.errors import NoskewError, listing, shown
from noskew.training.importers.networks import graph_reading
from noskew.training.importers.networks.saved_network import SavedNetwork
from noskew.training.importers.networks.served_graph import Front
from noskew.training.importers.options import ImportOptions
from noskew.training.importers.table_inputs import TableInputs, table_inputs


def row_input(
    saved: SavedNetwork, options: ImportOptions, encoders: dict[str, Any]
) -> tuple[SavedNetwork, TableInputs, Front]:
    """The network with its inputs in the order of the fields, and how the fields reach them."""
    # A Conv1D takes a row as [fields, 1].
    if sum(size > 1 for size in saved.row_shape) > 1:
        raise NoskewError(
            f"the model's input has shape {saved.row_shape}, not a table's row; "
            "for pictures use --pixels"
        )
    width = math.prod(saved.row_shape)
    if len(saved.inputs) > 1:
        saved = _in_order_of_features(saved, options)
        options = replace(options, scaler="none", features=[each.name for each in saved.inputs])
    elif saved.was_served and not options.features and options.scaler in (None, "none"):
        name = saved.inputs[0].name
        names = [name] if width == 1 else [f"{name}_{place}" for place in range(width)]
        options = replace(options, scaler="none", features=names)
    if options.scaler is None:
        raise NoskewError("give either --scaler (for a table) or --pixels (for pictures)")

    table = table_inputs(options, encoders, width, _normalization(saved))
    _keep_integers_whole(saved, table)
    return saved, table, Front([width], fractions=True)


def _in_order_of_features(saved: SavedNetwork, options: ImportOptions) -> SavedNetwork:
    inputs = {each.name: each for each in saved.inputs}
    names = options.features or list(inputs)
    if options.scaler not in (None, "none") or sorted(names) != sorted(inputs):
        raise NoskewError(
            f"the model's inputs {listing(inputs)} are its fields: --features may only put them "
            "in another order, and there is no place for a --scaler"
        )
    return replace(saved, inputs=[inputs[name] for name in names])


def _normalization(saved: SavedNetwork) -> tuple[np.ndarray, np.ndarray]:
    """Each input's mean and standard deviation, if the network starts by standardising them."""
    centres, scales = [], []
    for each in saved.inputs:
        width = math.prod(each.row_shape)
        centre, scale = graph_reading.own_scaling(saved.model.graph, each.name)
        if len(centre) not in (1, width):
            centre, scale = np.zeros(1), np.ones(1)
        centres.append(np.broadcast_to(centre, width))
        scales.append(np.broadcast_to(scale, width))
    return np.concatenate(centres), np.concatenate(scales)


def _keep_integers_whole(saved: SavedNetwork, table: TableInputs) -> None:
    """Round the made-up values of inputs that are integers, since the original takes no others."""
    for each in saved.inputs:
        if each.dtype.kind == "f":
            continue
        if not graph_reading.only_becomes_floats(saved.model.graph, each.name):
            raise NoskewError(
                f"the model's input {shown(each.name)} takes integer codes, as an embedding does, "
                "and the file does not say which are valid; an imported network must take numbers"
            )
        names = [each.name] if len(saved.inputs) > 1 else table.rows.select_dtypes("number").columns
        table.rows[names] = table.rows[names].abs().round()
