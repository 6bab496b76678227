"""Suite `onnx`: ONNX's own node tests, with their expected outputs as `expect`.

onnx computes those tests on loading, which takes seconds, so the imported cases are kept in a file.
"""

import contextlib
import hashlib
import json
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import conformance
from conformance.errors import BadInput
from conformance.suites.case import Case, Contents, dtype_of, operators_of
from conformance.suites.packing import pack, unpack

SUITE = "onnx"


def require_onnx() -> Path:
    """The installed package's folder, found without importing it."""
    spec = find_spec("onnx")
    if not (spec and spec.origin):
        raise BadInput("this needs the onnx package; run: pip install onnx")
    return Path(spec.origin).parent


def cases(ops: Sequence[str], dtypes: Sequence[str]) -> Iterator[Case]:
    path, key = _cache_file(), _key(require_onnx())
    body = _cached(path, key)
    if body is None:
        body = _imported()
        _keep(path, key, body)
    start = body.index(b"\n") + 1
    for name, op, dtype, size in json.loads(body[:start]):
        build = partial(unpack, body[start : start + size])
        start += size
        if (not dtypes or dtype in dtypes) and (not ops or set(op.split("+")).intersection(ops)):
            source = f"test_{name} of the onnx package"
            yield Case(f"{SUITE}/{name}", SUITE, op, dtype, build, source, published=True)


def _imported() -> bytes:
    """A line that lists the cases, and then each one's contents."""
    from conformance.suites.onnx_tests import plain_tests

    listing: list[Any] = []
    parts = []
    for name, contents in plain_tests():
        if isinstance(contents, Contents):
            parts.append(pack(contents))
            program = contents.program
            listing.append([name, operators_of(program), dtype_of(program), len(parts[-1])])
    return b"".join([json.dumps(listing).encode(), b"\n", *parts])


def _cache_file() -> Path:
    """One for each environment, so that an outdated one is replaced and not left behind."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "tensor-conformance", f"onnx-{zlib.crc32(os.fsencode(sys.prefix)):08x}.cases")


def _key(onnx_folder: Path) -> bytes:
    """Changes with our code, with onnx's, and with the libraries that compute its tests."""
    digest = hashlib.sha256(f"{version('numpy')} {version('ml_dtypes')}".encode())
    for path in sorted(Path(conformance.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    theirs = [*onnx_folder.glob("*.*"), *(onnx_folder / "backend/test/case").rglob("*.py")]
    for path in sorted(theirs):
        status = path.stat()
        digest.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}"))
    return digest.hexdigest().encode()


def _header(key: bytes, body: bytes) -> bytes:
    return b"%s %08x\n" % (key, zlib.crc32(body))


def _cached(path: Path, key: bytes) -> bytes | None:
    try:
        with path.open("rb") as file:
            header, body = file.readline(), file.read()
    except OSError:
        return None
    return body if header == _header(key, body) else None


def _keep(path: Path, key: bytes, body: bytes) -> None:
    with contextlib.suppress(OSError):  # without a cache, the next run is only slower
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as staging:
            Path(staging, path.name).write_bytes(_header(key, body) + body)
            os.replace(Path(staging, path.name), path)
