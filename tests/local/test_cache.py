import pytest

from mpiflow.local.cache import cached


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MPIFLOW_CACHE_DIR", str(tmp_path))


def test_each_recipe_is_built_once(tmp_path):
    built = []

    first, again, other = (cached("thing", recipe, built.append) for recipe in ("v1", "v1", "v2"))

    assert first == again != other
    assert built == [first, other]
    assert first.parent == tmp_path


def test_an_interrupted_build_starts_afresh():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("thing", "v1", interrupted)
    folder = cached("thing", "v1", lambda folder: (folder / "whole").touch())

    assert (folder / "whole").exists()
    assert not (folder / "half").exists()
