"""The binary form of what passes between stages: MessagePack with arrays. Unlike pickle, it runs no code."""

import functools
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

_ARRAY, _PICTURE = 1, 2


def _pack(value: Any) -> object:
    """Arrays and pictures name their own type, so that they can stand anywhere in an untyped value."""
    if hasattr(value, "getbands"):
        picture = value.convert("RGBA") if value.mode == "P" else value
        return _extension(_PICTURE, (picture.mode, picture.size), picture.tobytes())
    if not hasattr(value, "__array__"):
        raise NotImplementedError(f"{type(value).__name__} cannot pass between stages")
    array = value if hasattr(value, "__array_interface__") else value.__array__()
    if not array.shape:
        return array.item()
    return _extension(_ARRAY, (array.dtype.str, array.shape), array.ravel().view("u1").data)


def _extension(code: int, header: object, data: Any) -> msgspec.msgpack.Ext:
    packed = msgspec.msgpack.encode(header)
    return msgspec.msgpack.Ext(code, b"".join((bytes([len(packed)]), packed, data)))


def _unpack(code: int, packed: memoryview) -> object:
    form, size = msgspec.msgpack.decode(packed[1 : 1 + packed[0]])
    data = bytes(packed[1 + packed[0] :])
    if code == _PICTURE:
        from PIL import Image

        return Image.frombytes(form, tuple(size), data)
    import numpy as np

    return np.frombuffer(data, form).reshape(size)


_encoder = msgspec.msgpack.Encoder(enc_hook=_pack)


@functools.cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, ext_hook=_unpack, dec_hook=lambda _, unpacked: unpacked)


def encode(value: object) -> bytes:
    return _encoder.encode(value)


def decode(data: bytes | msgspec.Raw, kind: type[T]) -> T:
    """Arrays come back read-only."""
    value: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    return value
