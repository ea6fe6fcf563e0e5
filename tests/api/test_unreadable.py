"""An object that we cannot read is Invalid by name, and harms no other."""

import json
import subprocess

from deploy.generate import render
from mpiflow.kube.resources import MPIJOBS, MPISWEEPS, PODS
from mpiflow.local import LocalClusterError
from tests.api.command import Command
from tests.api.harness import eventually, outcomes
from tests.builders import mpijob, mpisweep, template

DEEP = "<deep>"
LISTS, MAPPINGS, NOT_UTF_8 = ("[", "]"), ('{"f:a":', "}"), ('{"f:\xff":', "}")


def send(cluster, verb, path, manifest, depth, brackets=MAPPINGS):
    """As bytes, since Python cannot write JSON this deep."""
    opening, closing = brackets
    text = json.dumps(manifest).replace(f'"{DEEP}"', opening * depth + "{}" + closing * depth)
    command = cluster.kubectl.command(verb, f"--raw={path}", "--filename=-")
    result = subprocess.run(command, input=text.encode("latin-1"), capture_output=True)
    if result.returncode:
        raise LocalClusterError(result.stderr.decode())


def deep_job(name):
    return mpijob(name, worker={"template": template(deep=DEEP)})


async def test_a_deep_object_is_invalid_by_name_and_harms_no_other(bare_cluster, bare_space, start_operator):
    space, cli = bare_space, Command(bare_cluster.env, bare_space.namespace)
    # Too deep for digests, for copies, for the decoder, and nearly for the API server.
    depths = {
        "d260": (260, MAPPINGS),
        "d600": (600, LISTS),
        "d1100": (1100, MAPPINGS),
        "d9990": (9990, LISTS),
    }
    for name, depth in depths.items():
        send(bare_cluster, "create", MPIJOBS.path(space.namespace), deep_job(name), *depth)
    await start_operator()  # It finds those in a list, and the rest in its watches.
    send(bare_cluster, "create", MPIJOBS.path(space.namespace), deep_job("watched"), 1100)
    sweep = mpisweep(trial={"template": deep_job("any"), "command": None})
    send(bare_cluster, "create", MPISWEEPS.path(space.namespace), sweep, 1100)
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    metadata = {
        "generateName": "stranger-",
        "labels": {"training.kubeflow.org/operator-name": "mpi-operator"},
        "managedFields": [entry | {"fieldsV1": DEEP}],
    }
    for depth in ((1100, MAPPINGS), (1, NOT_UTF_8)):
        send(bare_cluster, "create", PODS.path(space.namespace), template() | {"metadata": metadata}, *depth)

    await space.create(mpijob("good", exit_code=0))
    await space.until_state("Succeeded", "good")
    names = [*depths, "watched"]
    for name in names:
        message = (await space.until_state("Invalid", name))["message"]
        assert "Worker.template.spec.containers[0].deep" in message and "nested more than 100 deep" in message

    async def sweep_message():
        return (await space.get(MPISWEEPS, "tune")).get("status", {}).get("message")

    assert "containers[0].deep" in await eventually(sweep_message)
    rows = [line.split()[:2] for line in (await cli("list")).stdout.splitlines()[1:]]
    assert dict(rows) == dict.fromkeys(names, "Invalid") | {"good": "Succeeded"}
    assert len((await cli.json("list"))["items"]) == len(rows)
    assert "Invalid" in (await cli("sweep", "list")).stdout
    for name in ("d260", "d1100"):
        assert "nested more than" in (await cli("describe", name)).stdout
        assert "nested more than" in (await cli("describe", name, "-o", "yaml")).stdout
        await cli("cancel", name)
        await space.until_state("Failed", name)
    for name in names:
        await cli("delete", name)
    assert await space.names(MPIJOBS) == ["good"]
    await cli("sweep", "delete", "tune")
    await space.delete(PODS, None)


async def test_the_chart_refuses_what_the_api_server_could_not_read_back(bare_cluster, bare_space):
    def job(name):
        return mpijob(name, worker={"template": template() | {"deep": DEEP}})

    def refusal(kind, manifest, depth):
        try:  # A real one would make every list of its kind fail from then on.
            send(bare_cluster, "create", f"{kind.path(here)}?dryRun=All", manifest, depth)
        except LocalClusterError as error:
            return str(error)

    here = bare_space.namespace
    send(bare_cluster, "create", MPIJOBS.path(here), job("earlier"), 1100)
    manifests = render({"watchNamespace": here}, "--show-only=templates/admission-policy.yaml", release=here)
    bare_cluster.kubectl.apply(*manifests)
    said = "nested more than 30 deep"
    assert said in await eventually(lambda: refusal(MPIJOBS, job("pi"), 26))
    assert said in refusal(MPIJOBS, job("pi"), 9990)
    assert said in refusal(MPISWEEPS, mpisweep(trial={"template": job("pi")}), 1100)
    assert not refusal(MPIJOBS, job("pi"), 25)
    assert not refusal(MPISWEEPS, mpisweep(trial={"template": job("pi")}), 10)
    await bare_space.patch(MPIJOBS, "earlier", {"metadata": {"annotations": {"mpiflow.io/cancel": "true"}}})
    await bare_space.delete(MPIJOBS, "earlier")


async def test_a_running_job_that_becomes_unreadable_keeps_its_pods(light_cluster, space, cli):
    await space.create(mpijob())
    await space.until_state("Running")
    workers = await space.worker_uids()

    never = "0000-01-01T00:00:00Z"  # Go has a year 0, and Python has none.
    patch = [{"op": "replace", "path": "/status/attempts/0/startTime", "value": never}]
    await space.patch(MPIJOBS, "pi", patch, "status")
    assert "status.attempts[0].startTime" in (await space.until_event("ValidationError"))["message"]
    await space.until(lambda status: status["attempts"][0]["startTime"] != never and "message" not in status)

    edited = await space.get(MPIJOBS, "pi") | {"spec": deep_job("pi")["spec"]}
    send(light_cluster, "replace", MPIJOBS.path(space.namespace, "pi"), edited, 1100)
    assert "nested more than" in await space.until_waiting("ValidationError")
    await space.exit("pi-launcher", 0)
    assert outcomes(await space.until_state("Succeeded")) == [("Succeeded", "Completed")]
    assert await space.worker_uids() == workers
    await cli("delete", "pi")


async def test_the_largest_numbers_that_a_job_may_have_do_not_overflow(space):
    def job(name, grace):
        role = {"template": template()}
        role["template"]["spec"] |= {
            "terminationGracePeriodSeconds": grace,
            "activeDeadlineSeconds": 2**31 - 1,
        }
        limits = ("backoffLimit", "disruptionLimit", "ttlSecondsAfterFinished")
        limits += ("startupTimeoutSeconds", "stallTimeoutSeconds")
        policy = dict.fromkeys(limits, 2**31 - 1) | {"activeDeadlineSeconds": 2**63 - 1}
        return mpijob(name, launcher=role, worker=role, run_policy=policy, slotsPerWorker=2**31 - 1)

    graces = {"longest": 2**31 - 1, "negative": -(2**63)}
    for name, grace in (graces | {"endless": 2**63 - 1}).items():
        await space.create(job(name, grace))
    assert "terminationGracePeriodSeconds" in (await space.until_state("Invalid", "endless"))["message"]
    for name in graces:
        await space.until_state("Running", name)
        await space.evict(f"{name}-launcher")
    for name in graces:
        await space.until_state("Running", name, attempt=2)
        await space.exit(f"{name}-launcher-2", 0)
    for name in graces:
        await space.until_state("Succeeded", name)
        await space.delete(MPIJOBS, name)
    await space.until_pods()
