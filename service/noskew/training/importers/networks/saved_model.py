"""Loads a TensorFlow SavedModel as TensorFlow Serving does: its graph, in a session."""

import json
from pathlib import Path
from typing import Any

import onnx
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import (
    convert_variables_to_constants_from_session_graph,
)
from tensorflow.python.grappler import tf_optimizer

from noskew.errors import NoskewError, listing
from noskew.progress import say
from noskew.training import export
from noskew.training.importers.networks import graph_reading
from noskew.training.importers.networks.saved_network import (
    Feeds,
    InputTensor,
    SavedNetwork,
    input_tensor,
    require_numbers,
    scores_and_labels,
)

_DEFAULT_SIGNATURE = "serving_default"


def load(folder: Path) -> SavedNetwork:
    folder = _version_folder(folder)
    export.silence_logs()
    session = tf.compat.v1.Session(graph=tf.Graph())
    try:
        with session.graph.as_default():
            meta_graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
    except Exception as error:  # TensorFlow raises many kinds
        reason = " ".join(str(error).split())[:400]
        raise NoskewError(f"{folder} cannot be loaded as a SavedModel: {reason}") from None
    signature = _signature(meta_graph.signature_def, folder)
    input_tensors = {name: signature.inputs[name].name for name in sorted(signature.inputs)}
    for name, info in signature.inputs.items():
        require_numbers(name, tf.as_dtype(info.dtype).as_numpy_dtype)
    output_names = scores_and_labels(
        {name: tf.as_dtype(info.dtype).is_floating for name, info in signature.outputs.items()}
    )
    output_tensors = [signature.outputs[name].name for name in output_names]

    def run(feeds: Feeds) -> Any:
        return session.run(output_tensors, {input_tensors[name]: feeds[name] for name in feeds})

    with export.refusing_failure():
        frozen = _frozen(session, output_tensors[0].partition(":")[0])
    if any(node.op.startswith(("Random", "StatelessRandom")) for node in frozen.node):
        raise NoskewError(
            f"{folder} draws random numbers as it answers, since an augmentation or a dropout was "
            "exported in training mode: import the model's .keras file instead"
        )
    with export.refusing_failure():
        model = export.convert(frozen, input_tensors, {"noskew/scores": output_tensors[0]})
    return SavedNetwork(
        model,
        [_input(name, signature.inputs[name], model) for name in input_tensors],
        run,
        export.libraries(),
        loss=_saved_loss(folder),
        has_labels=len(output_names) > 1,
        was_served=True,
    )


def _frozen(session: Any, output_node: str) -> Any:
    """The graph of that output, with constants for its variables and with no function calls."""
    meta_graph = tf.compat.v1.MetaGraphDef(graph_def=session.graph.as_graph_def())
    meta_graph.collection_def["train_op"].node_list.value.append(output_node)
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("function")
    # By default a graph of a few nodes is left alone, even if one of them calls the whole network.
    config.graph_options.rewrite_options.min_graph_nodes = -1
    inlined = tf_optimizer.OptimizeGraph(config, meta_graph)
    return convert_variables_to_constants_from_session_graph(session, inlined, [output_node])


def _version_folder(folder: Path) -> Path:
    """The folder itself or, as TensorFlow Serving picks it, its highest numbered version."""
    if _holds_model(folder):
        return folder
    versions = [each for each in folder.iterdir() if each.name.isdecimal() and _holds_model(each)]
    if not versions:
        raise NoskewError(
            f"{folder} is no SavedModel: there is no saved_model.pb in it, "
            "or in a numbered folder inside it"
        )
    latest = max(versions, key=lambda version: int(version.name))
    say(f"importing {latest}, the highest version")
    return latest


def _holds_model(folder: Path) -> bool:
    return bool(tf.saved_model.contains_saved_model(str(folder)))


def _signature(signatures: Any, folder: Path) -> Any:
    names = [name for name in signatures if not name.startswith("__")]
    if _DEFAULT_SIGNATURE in names:
        return signatures[_DEFAULT_SIGNATURE]
    if len(names) != 1:
        raise NoskewError(
            f"{folder} has no signature {_DEFAULT_SIGNATURE}; its signatures are {listing(names)}"
        )
    return signatures[names[0]]


def _input(name: str, info: Any, model: onnx.ModelProto) -> InputTensor:
    stated = tf.TensorShape(info.tensor_shape)
    shape = stated.as_list() if stated.rank else None
    means = graph_reading.own_scaling(model.graph, name)[0]
    # Keras 2 saves no width before an adapted Normalization layer.
    if shape == [None, None] and means.any():
        shape = [None, len(means)]
    return input_tensor(name, tf.as_dtype(info.dtype).as_numpy_dtype, shape)


def _saved_loss(folder: Path) -> Any:
    """Keras 2 leaves it in a file of its own, as JSON inside a protocol buffer."""
    path = folder / "keras_metadata.pb"
    text = path.read_bytes().decode(errors="replace") if path.is_file() else ""
    from_loss_on = text.partition('"training_config": {"loss": ')[2]
    return json.JSONDecoder().raw_decode(from_loss_on)[0] if from_loss_on else None
