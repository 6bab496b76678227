"""The script that starts a worker, in an interpreter that may not have this package.

It imports the package from the parent's copy, without putting the parent's site-packages on the
path, where they would hide this interpreter's own framework.
"""

import importlib.util
import json
import os
import sys


def _import_from(name: str, folder: str) -> None:
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def main() -> None:
    # Frameworks and adapters print, so the messages get the pipes to themselves.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    setup = json.loads(requests.readline())
    own_folder = os.path.dirname(os.path.abspath(__file__))
    own_path = [entry for entry in sys.path if os.path.abspath(entry) != own_folder]
    sys.path[:] = [*(setup["path"] or own_path), os.getcwd()]
    for name, folder in setup["packages"].items():
        _import_from(name, folder)
    importlib.import_module("conformance.runner.lifetime").collect_seldom()
    importlib.import_module("conformance.adapters.telemetry").switch_off()
    importlib.import_module("conformance.runner.serve").serve(requests, replies)


if __name__ == "__main__":
    main()
