"""Packs a folder as an OCI image archive."""

import hashlib
import json
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

PATH = "PATH=/usr/local/bin:/usr/bin:/usr/sbin"

_MEDIA_TYPE = "application/vnd.oci.image."


def write_image(
    root: Path,
    archive: Path,
    names: Sequence[str],
    *,
    config: Mapping[str, Any] | None = None,
    owners: Mapping[str, int] | None = None,
) -> None:
    """Write `root` as an image of one uncompressed layer.

    `names` are full references, such as `mpiflow.local/pi:mpich`. `config` holds OCI fields such as
    `Entrypoint` and `Env`. Files belong to root, except under the folders that `owners` maps to a uid.
    """

    def assign_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        path = Path("/", entry.name)
        uids = (uid for folder, uid in (owners or {}).items() if path.is_relative_to(folder))
        entry.uid = entry.gid = next(uids, 0)
        entry.uname = entry.gname = ""
        if not entry.mode & 0o1000:  # sshd refuses files and folders that others may write to.
            entry.mode &= ~0o022
        return entry

    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        layout = Path(scratch)
        with tarfile.open(layout / "layer", "w") as tar:
            tar.add(root, ".", filter=assign_owner)
        layer = _store(layout, layout / "layer", "layer.v1.tar")
        image = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Env": [PATH], **(config or {})},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        }
        contents = {"schemaVersion": 2, "config": _store_json(layout, image, "config"), "layers": [layer]}
        manifest = _store_json(layout, contents, "manifest")
        named = [{**manifest, "annotations": {"io.containerd.image.name": name}} for name in names]
        (layout / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": named}))
        (layout / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
        with tarfile.open(archive, "w") as tar:
            for entry in layout.iterdir():
                tar.add(entry, entry.name)


def _store_json(layout: Path, document: Mapping[str, Any], kind: str) -> dict[str, Any]:
    (layout / kind).write_text(json.dumps(document))
    return _store(layout, layout / kind, f"{kind}.v1+json")


def _store(layout: Path, file: Path, media_type: str) -> dict[str, Any]:
    """Move a file into the layout's blobs and return its descriptor."""
    with file.open("rb") as contents:
        digest = hashlib.file_digest(contents, "sha256").hexdigest()
    blobs = layout / "blobs" / "sha256"
    blobs.mkdir(parents=True, exist_ok=True)
    size = file.rename(blobs / digest).stat().st_size
    return {"mediaType": _MEDIA_TYPE + media_type, "digest": f"sha256:{digest}", "size": size}
