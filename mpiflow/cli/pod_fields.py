"""Finds misspelt fields in pod templates, which the CRD's schema lets through."""

from collections.abc import Iterator

from mpiflow.job import written
from mpiflow.job.written import Remark, WrittenJob

# The `kubernetes` package's models take longer to load than all else that `lint` does. A test compares them.
_POD = """
    activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy
    enableServiceLinks ephemeralContainers evictionResponders hostAliases hostIPC hostNetwork hostPID
    hostUsers hostname hostnameOverride imagePullSecrets initContainers nodeName nodeSelector os overhead
    preemptionPolicy priority priorityClassName readinessGates resourceClaims resources restartPolicy
    runtimeClassName schedulerName schedulingGates schedulingGroup securityContext serviceAccount
    serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds
    tolerations topologySpreadConstraints volumes
"""
_CONTAINER = """
    args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports readinessProbe
    resizePolicy resources restartPolicy restartPolicyRules securityContext startupProbe stdin stdinOnce
    terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir
"""
POD_FIELDS, CONTAINER_FIELDS = frozenset(_POD.split()), frozenset(_CONTAINER.split())


def unknown(job: WrittenJob) -> Iterator[Remark]:
    """Only warnings, since a cluster may be newer than these lists."""
    roles = written.mapping(written.mapping(job.manifest.get("spec")).get("mpiReplicaSpecs"))
    for role, replica in roles.items():
        spec = written.mapping(written.mapping(written.mapping(replica).get("template")).get("spec"))
        places = [("", spec, POD_FIELDS)]
        for kind in ("initContainers", "containers"):
            if isinstance(containers := spec.get(kind), list):
                places += [
                    (f"{kind}[{n}].", written.mapping(each), CONTAINER_FIELDS)
                    for n, each in enumerate(containers)
                ]
        for path, fields, known in places:
            for field in fields:
                if field not in known:
                    yield Remark(f"spec.mpiReplicaSpecs.{role}.template.spec.{path}{field}: unknown field")
