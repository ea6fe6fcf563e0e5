"""Other projects' manifests and CRDs, which are kept beside the repository rather than in it."""

from pathlib import Path

import pytest

_ROOT = Path(__file__).parents[2] / "shared"


def find(pattern):
    """Skips the test if there are none."""
    return sorted(_ROOT.glob(pattern)) or pytest.skip(
        f"no public files match {pattern} beside the repository"
    )
