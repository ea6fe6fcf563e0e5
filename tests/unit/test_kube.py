"""The client and its caches, against a scripted server on loopback."""

import asyncio
import json

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from mpiflow.kube import cache as cache_module
from mpiflow.kube.cache import Cache
from mpiflow.kube.client import Kube
from mpiflow.kube.config import Target
from mpiflow.kube.errors import ApiError, UnreachableError
from mpiflow.kube.health import WatchHealth
from mpiflow.kube.limiter import MOST_IN_FLIGHT, Limiter
from mpiflow.kube.resources import PODS


class Script:
    """Answers with `replies` in turn: a status code, a body, or a list of watch events. Then it is silent."""

    def __init__(self, token_file):
        self.replies, self.requests, self.token_file = [], [], token_file

    async def answer(self, request):
        if request.headers["Authorization"] != f"Bearer {self.token_file.read_text()}":
            return web.Response(status=401)
        self.requests.append(request.query.get("resourceVersion", request.method))
        reply = self.replies.pop(0) if self.replies else None
        match reply:
            case None:
                await asyncio.Future()
            case int():
                return web.Response(status=reply)
            case list():
                return web.Response(text="".join(f"{json.dumps(event)}\n" for event in reply))
            case {"code": code}:
                return web.json_response(reply, status=code)
            case "hang up":
                request.transport.abort()
            case str():
                return web.Response(text=reply)
        return web.json_response(reply)


@pytest.fixture
def script(tmp_path):
    (tmp_path / "token").write_text("first")
    return Script(tmp_path / "token")


@pytest.fixture
async def kube(script, tmp_path):
    async with RawTestServer(script.answer) as server:
        config = {
            "clusters": [{"name": "c", "cluster": {"server": str(server.make_url(""))}}],
            "users": [{"name": "c", "user": {"tokenFile": str(script.token_file)}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "current-context": "c",
        }
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        async with Kube(Target(str(tmp_path / "config"))) as client:
            yield client


@pytest.fixture
async def cache(kube):
    return Cache(
        kube, PODS, namespace=None, read=lambda pod, _: pod, group=lambda _: "", on_change=lambda _: None
    )


async def reach(cache, version):
    watching = asyncio.create_task(cache.run())
    try:
        await asyncio.wait_for(cache.reach(version), 30)
    finally:
        watching.cancel()
    return sorted(pod["metadata"]["name"] for pod in cache.views())


def pod(name, version):
    return {"metadata": {"name": name, "resourceVersion": str(version)}}


def listing(version, *pods):
    return {"metadata": {"resourceVersion": str(version)}, "items": pods}


async def test_a_rotated_token_is_picked_up(kube, script):
    for token in ("second", "third", "fourth"):
        script.token_file.write_text(token)
        script.replies = [{"token": token}]
        assert (await kube.request("POST", "/x", {})).body == {"token": token}


@pytest.mark.parametrize(("method", "status"), [("POST", 429), ("GET", 429), ("GET", 503)])
async def test_a_request_that_can_do_no_harm_is_sent_again(kube, script, method, status):
    script.replies = [status, status, {}]
    await kube.request(method, "/x")
    assert script.requests == [method] * 3


async def test_a_write_that_may_have_happened_is_left_to_the_caller(kube, script):
    script.replies = [504, {}]
    with pytest.raises(ApiError):
        await kube.request("POST", "/x", {})


async def test_a_denial_is_not_final_just_after_an_outage(kube, script):
    denial = {"code": 403, "message": 'events is forbidden: User "us" cannot create resource "events"'}
    script.replies = [denial, "hang up", denial]
    errors = [
        (await asyncio.gather(kube.request("POST", "/x", {}), return_exceptions=True))[0] for _ in range(3)
    ]
    assert errors[0].is_refusal and isinstance(errors[1], UnreachableError) and not errors[2].is_refusal


async def test_a_reply_that_is_not_json_counts_as_no_answer(kube, script):
    script.replies = ["<html>Back soon</html>"]
    with pytest.raises(UnreachableError, match="does not send JSON"):
        await kube.request("GET", "/x")


async def test_a_broken_watch_resumes_where_it_was(cache, script):
    added = [[{"type": "ADDED", "object": pod(name, version)}] for name, version in (("b", 6), ("c", 7))]
    script.replies = [listing(5, pod("a", 4)), added[0], 500, "<html>\n", added[1]]
    assert await reach(cache, 7) == ["a", "b", "c"]
    assert script.requests == ["GET", "5", "6", "6", "6"]


async def test_an_expired_watch_lists_again_and_other_replicas_can_wait_for_what_it_missed(cache, script):
    expired = [{"type": "ERROR", "object": {"code": 410}}]
    script.replies = [listing(5, pod("a", 3), pod("b", 4)), expired, listing(9, pod("b", 4))]
    assert await reach(cache, 9) == ["b"]
    assert cache.event_version == 9


@pytest.mark.parametrize("version", [8, 10**9], ids=["a missed write", "a version that never comes"])
async def test_a_silent_watch_gives_way_to_a_list(cache, script, monkeypatch, version):
    monkeypatch.setattr(cache_module, "_PATIENCE_SECONDS", 0)
    script.replies = [listing(5), None, listing(9, pod("a", 8))]
    watching = asyncio.create_task(cache.run())
    while len(script.requests) < 2:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    await asyncio.wait_for(cache.reach(version), 30)
    watching.cancel()
    assert cache.get(("", "a"))


@pytest.mark.parametrize(
    ("story", "outage"),
    [
        pytest.param("fail 14", None, id="a short failure"),
        pytest.param("fail 10 fail 5", "no", id="a sustained one"),
        pytest.param("fail 10 open 1 fail 4 open 1", "no", id="a watch that opens only to fail"),
        pytest.param("fail 20 open 2", None, id="a quiet watch has recovered"),
        pytest.param("fail 20 open work", None, id="so has one that a proxy ends at once"),
        pytest.param("fail 1 open 50 fail 1", None, id="two failures far apart"),
    ],
)
def test_only_a_sustained_failure_is_an_outage(story, outage):
    now = 0
    health = WatchHealth(lambda: now)
    for word in story.split():
        if word.isdecimal():
            now += int(word)
        else:
            {"fail": lambda: health.failed("no"), "open": health.opened, "work": health.worked}[word]()
    assert health.outage == outage


async def test_the_limiter_admits_fewer_requests_after_a_429():
    limiter, in_flight = Limiter(), []

    async def request():
        async with limiter.slot():
            in_flight.append(1)
            await asyncio.Future()

    limiter.back_off()
    requests = asyncio.gather(*(request() for _ in range(MOST_IN_FLIGHT)), return_exceptions=True)
    await asyncio.sleep(0)
    assert len(in_flight) == MOST_IN_FLIGHT * 0.75
    requests.cancel()
