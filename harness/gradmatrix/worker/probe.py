"""A runtime as seen from inside."""

from __future__ import annotations

import platform
import re

from gradmatrix.results import RuntimeRecord
from gradmatrix.worker.axes import Axes


def probe(axes: Axes) -> RuntimeRecord:
    causes = {device: axes.why_unavailable(device) for device in axes.devices if device != "cpu"}
    return RuntimeRecord(
        python=platform.python_version(),
        packages=_packages(),
        unavailable={device: cause for device, cause in causes.items() if cause},
    )


def _packages() -> dict[str, str]:
    from importlib.metadata import distributions

    versions: dict[str, str] = {}
    for distribution in distributions():
        metadata = distribution.metadata
        if metadata and "Name" in metadata:
            # The first on the path is the one that an import finds.
            versions.setdefault(
                re.sub(r"[-_.]+", "-", metadata["Name"]).lower(), metadata["Version"]
            )
    return dict(sorted(versions.items()))
