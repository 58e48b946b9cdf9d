"""Makes copies of a model that carry more GGUF keys."""

import shutil
import struct

from conftest import GPT2

ALIGNMENT = 32
INT32, FLOAT32, STRING = 5, 6, 8


def sized(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def entry(key, value):
    if isinstance(value, str):
        return sized(key) + struct.pack("<I", STRING) + sized(value)
    if isinstance(value, int):
        return sized(key) + struct.pack("<Ii", INT32, value)
    return sized(key) + struct.pack("<If", FLOAT32, value)


def gpt2_with(path, keys):
    """One more key pads the new ones, so that the weights stay aligned."""
    added = b"".join(entry(key, value) for key, value in keys.items())
    added += entry("padding", " " * (-len(added + entry("padding", "")) % ALIGNMENT))
    with GPT2.open("rb") as source, path.open("wb") as copy:
        start, count = struct.unpack("<16sQ", source.read(24))
        copy.write(start + struct.pack("<Q", count + len(keys) + 1) + added)
        shutil.copyfileobj(source, copy)
    return path
