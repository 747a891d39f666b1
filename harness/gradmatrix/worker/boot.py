"""The script that a runtime's Python runs to become a worker.

It finds our packages by path. Putting their folder on `sys.path` would also show the runtime
everything else that is installed beside them.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class PackageFinder:
    def __init__(self, folder: str) -> None:
        self.parent, self.name = os.path.split(folder)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self.parent]) if name == self.name else None


def install() -> None:
    harness, *libraries = os.environ["GRADMATRIX_PACKAGES"].split(os.pathsep)
    # The harness must be the runner's own. A library that the runtime pins stays as pinned.
    sys.meta_path.insert(0, PackageFinder(harness))
    sys.meta_path.extend(map(PackageFinder, libraries))
    here = os.path.dirname(os.path.realpath(__file__))
    # The project's folder comes last, so that its sources never hide an installed release.
    sys.path[:] = [*(entry for entry in sys.path if entry != here), os.getcwd()]


if __name__ in ("__main__", "__mp_main__"):  # the second is a child of multiprocessing
    install()
if __name__ == "__main__":
    if sys.platform == "linux":
        from gradmatrix.worker.keeper import fork_worker

        fork_worker()
    from gradmatrix.worker.server import main

    main(*map(int, sys.argv[1:]))
