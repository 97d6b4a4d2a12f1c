"""Weights that stay in their file until a transform reads them."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray

from ortdoctor.edit.saving import SMALL_TENSOR_BYTES, shared_folder


class StoredTensor(ir.ExternalTensor):
    """Reads afresh each time.

    Its parent holds a descriptor open for each tensor, and so runs out of them on a large model.
    It also refuses hard links, which ORT loads. `open_model` has already vetted every location.
    """

    def tobytes(self) -> bytes:
        with Path(self.path).open("rb") as file:
            file.seek(self.offset or 0)
            return file.read(self.length or self.nbytes)

    def numpy(self) -> NDArray[Any]:
        dims = self.shape.numpy()
        proto = onnx.TensorProto(dims=dims, data_type=self.dtype, raw_data=self.tobytes())
        return onnx.numpy_helper.to_array(proto)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)


def map_tensors(model: ir.Model, change: Callable[[ir.TensorProtocol], ir.TensorProtocol]) -> None:
    """Pass every initializer and tensor attribute through `change`."""
    for graph in model.graphs():
        for value in graph.initializers.values():
            if value.const_value is not None:
                value.const_value = change(value.const_value)
        for node in graph:
            for name, attribute in list(node.attributes.items()):
                if attribute.type == ir.AttributeType.TENSOR:
                    node.attributes[name] = ir.AttrTensor(name, change(attribute.as_tensor()))


def attach_weights(model: ir.Model, folder: Path) -> None:
    """Make every external tensor readable from `folder`."""

    def attached(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if not isinstance(tensor, ir.ExternalTensor):
            return tensor
        return _stored(tensor, folder, folder / tensor.location, tensor.offset)

    map_tensors(model, attached)


def bytes_in_memory(model: ir.Model) -> int:
    sizes = []

    def count(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if _is_large(tensor) and not isinstance(tensor, ir.ExternalTensor):
            sizes.append(tensor.nbytes)
        return tensor

    map_tensors(model, count)
    return sum(sizes)


def write_new_weights(model: ir.Model, store: Path, folder: Path) -> Path:
    """Move the large tensors from memory to files. Returns what locations are now relative to.

    ORT takes weights from below one folder. If `store` shares none with `folder`, as on another
    Windows drive, the weights that are kept there move too.
    """
    root = shared_folder(folder, store)
    store.mkdir(exist_ok=True)

    def placed(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if isinstance(tensor, ir.ExternalTensor) and root:
            return _stored(tensor, root, Path(tensor.path), tensor.offset)
        if not (isinstance(tensor, ir.ExternalTensor) or _is_large(tensor)):
            return tensor
        data = tensor.tobytes()
        path = store / hashlib.sha256(data).hexdigest()[:32]  # Candidates share most tensors.
        if not path.exists():
            path.write_bytes(data)
        return _stored(tensor, root or store, path, 0)

    map_tensors(model, placed)
    return root or store


def _is_large(tensor: ir.TensorProtocol) -> bool:
    return tensor.dtype != ir.DataType.STRING and tensor.nbytes >= SMALL_TENSOR_BYTES


def _stored(like: ir.TensorProtocol, root: Path, file: Path, offset: int | None) -> StoredTensor:
    place = (file.relative_to(root).as_posix(), offset, like.nbytes)
    shape, name = ir.Shape(like.shape.numpy()), like.name or ""
    return StoredTensor(*place, like.dtype, shape=shape, name=name, base_dir=root)
