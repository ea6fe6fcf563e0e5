"""What every object that the client returns has."""

from dataclasses import dataclass
from datetime import datetime

from mpiflow.job.model import Manifest


@dataclass(frozen=True, repr=False)
class StoredObject:
    manifest: Manifest

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"]["namespace"])

    @property
    def uid(self) -> str:
        return str(self.manifest["metadata"]["uid"])

    @property
    def created(self) -> datetime:
        return datetime.fromisoformat(self.manifest["metadata"]["creationTimestamp"])
