import pytest

from negotiator.lab.debian import CACHE_VARIABLE
from negotiator.lab.errors import LabError
from negotiator.lab.releases import CHOICE_VARIABLE, find_release


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.delenv(CHOICE_VARIABLE, raising=False)


def installation(prefix):
    (prefix / "sbin").mkdir(parents=True)
    (prefix / "sbin/condor_master").touch(0o755)
    return prefix


def test_the_option_wins_over_the_variable_and_that_over_what_is_installed(tmp_path, monkeypatch):
    installed, variable, option = (installation(tmp_path / name) for name in ("installed", "variable", "option"))
    monkeypatch.setenv("PATH", str(installed / "sbin"))
    assert find_release().prefix == installed

    monkeypatch.setenv(CHOICE_VARIABLE, str(variable))
    assert find_release().prefix == variable
    assert find_release(str(option)).prefix == option


def test_a_folder_without_htcondor_is_named(tmp_path):
    with pytest.raises(LabError, match=f"no HTCondor at {tmp_path}"):
        find_release(str(tmp_path))


def test_without_apt_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LabError, match="install HTCondor"):
        find_release("sid")


def test_without_patchelf_it_says_what_to_install(tmp_path, monkeypatch):
    for tool in ("apt-get", "dpkg"):
        (tmp_path / tool).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LabError, match="apt-get install patchelf"):
        find_release("sid")
