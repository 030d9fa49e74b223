"""What an ActiveX check box, option button, text box or list shows. The layout is that of [MS-OFORMS]."""

import io
import re
import struct

import olefile

from tidemill.media.office.embedded import OLE
from tidemill.media.office.package import Element, Package, name_of
from tidemill.media.office.symbols import box

# The digit is 1 for a text box, 2 and 3 for lists, and higher for those that are ticked.
_CLASS = re.compile(r"\{8BD21D([1-6])0-EC42-11CE", re.IGNORECASE)
# The size of each property that the mask may say is there.
_SIZES = (4, 4, 4, 4, 1, 1, 1, 1, 0, 2, 4, 2, 2, 2, 2, 2, 1, 1, 1, 0, 1, 1, 4, 4, 4, 4, 4, 2, 2, 2, 0, 0, 4)
_SIZE, _PASSWORD, _VALUE, _CAPTION = 8, 9, 22, 23
_NARROW = 1 << 31


def answer(package: Package, part: str, root: Element) -> str | None:
    """Empty for another control, such as a button. None if it cannot be made out."""
    if not (kind := _CLASS.search(" ".join(root.values()))):
        return ""
    stated = (
        {key.rpartition("}")[2]: value for key, value in one.items()}
        for one in root
        if name_of(one) == "ocxPr"
    )
    settings = {one.get("name"): one.get("value", "") for one in stated}
    value, caption = (
        "" if "PasswordChar" in settings else settings.get("Value", ""),
        settings.get("Caption", ""),
    )
    for link in package.links(part).values():
        data = package.read(link.part)
        try:
            is_storage = data.startswith(OLE)
            data = (
                olefile.OleFileIO(io.BytesIO(data)).openstream("contents").read() if is_storage else data[16:]
            )
            value, caption = _texts(data)
        # olefile lets errors of many kinds through.
        except Exception:
            return None
    return f"{box(value == '1') if kind[1] > '3' else value} {caption}".strip()


def _texts(data: bytes) -> list[str]:
    """The value and the caption. Their lengths are among the properties, and they follow the last."""
    (mask,), at, numbers, texts = struct.unpack_from("<Q", data, 4), 12, {}, []
    for bit, size in enumerate(_SIZES):
        if size and mask >> bit & 1:
            at += -at % size
            numbers[bit] = int.from_bytes(data[at : (at := at + size)], "little")
    at += 8 * (mask >> _SIZE & 1)
    for length in (numbers.get(_VALUE, 0), numbers.get(_CAPTION, 0)):
        at += -at % 4
        text = data[at : (at := at + length % _NARROW)]
        texts.append(text.decode("latin-1" if length & _NARROW else "utf-16-le"))
    return ["", texts[1]] if numbers.get(_PASSWORD) else texts
