import asyncio
import sys

import pytest
import rattler
from rattler.exceptions import GatewayError

from nodetide.model.errors import UserError
from nodetide.sandbox import programs
from nodetide.sandbox.programs import FOLDER_VARIABLE, find_programs


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv(FOLDER_VARIABLE, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "nodetide"


def answer_queries_with(monkeypatch, query):
    monkeypatch.setattr(rattler.Gateway, "query", query)


async def test_a_named_folder_is_used_and_nothing_is_fetched(tmp_path, cache, monkeypatch):
    (tmp_path / "etcd").touch(mode=0o755)
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    assert await find_programs(["etcd"]) == {"etcd": tmp_path / "etcd"}
    assert not cache.exists()


async def test_a_named_folder_must_hold_every_program(tmp_path):
    (tmp_path / "etcd").touch(mode=0o755)
    (tmp_path / "kubectl").touch(mode=0o644)
    (tmp_path / "helm").mkdir()
    with pytest.raises(UserError, match="holds no executable kubectl, helm, kube-apiserver;"):
        await find_programs(["etcd", "kubectl", "helm", "kube-apiserver"], tmp_path)


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(UserError, match="the `sandbox` extra"):
        await find_programs(["etcd"])


async def test_a_failed_download_gives_one_line_and_leaves_nothing(cache, monkeypatch):
    async def offline(*_, **__):
        raise GatewayError("error sending\nrequest")

    answer_queries_with(monkeypatch, offline)
    with pytest.raises(UserError, match=rf"\(error sending request\); check the network.*{FOLDER_VARIABLE}"):
        await find_programs(["etcd"])
    assert [path.name for path in cache.iterdir()] == ["fetch.lock"]


async def test_a_platform_without_builds_is_named(monkeypatch):
    async def nothing(*_, **__):
        return [[]]

    answer_queries_with(monkeypatch, nothing)
    with pytest.raises(UserError, match=rf"has no etcd 3\.4\.16 for {rattler.Subdir.current()}"):
        await find_programs(["etcd"])


async def test_an_unusable_cache_is_named(cache):
    cache.parent.touch()
    with pytest.raises(UserError, match=r"cannot write to the cache .*XDG_CACHE_HOME"):
        await find_programs(["etcd"])


async def test_a_second_fetcher_waits_for_the_first_and_fetches_nothing(monkeypatch):
    second_is_waiting = asyncio.Event()
    downloads = []

    async def stalled_download(packages, scratch, _progress):
        downloads.append(packages)
        await second_is_waiting.wait()
        (scratch / "etcd" / "bin").mkdir(parents=True)
        (scratch / "etcd" / "bin" / "etcd").touch(mode=0o755)
        return scratch

    monkeypatch.setattr(programs, "_download", stalled_download)
    first, second = await asyncio.gather(
        find_programs(["etcd"]), find_programs(["etcd"], progress=lambda _: second_is_waiting.set())
    )
    assert first == second
    assert first["etcd"].exists()
    assert len(downloads) == 1
