"""FAISS, where it is safe to load."""

import sys
from typing import Any


def can_load_faiss() -> bool:
    """On macOS, FAISS and torch each bring an OpenMP runtime, and a process with both can crash."""
    return sys.platform != "darwin" or "torch" not in sys.modules


def faiss() -> Any:
    import faiss

    return faiss
