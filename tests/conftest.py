import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def private_environment(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("MEMLINT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("MEMLINT_DEBUG", "1")
    for name in ("FORCE_COLOR", "NO_COLOR", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project, which is the working folder."""
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A missing package must not turn a test off unnoticed."""
    report = yield
    if report.skipped and "needs a GPU" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"only a test that needs a GPU may skip: {report.longrepr}"
    return report
