import os

import pytest
from hypothesis import HealthCheck, settings

from ortdoctor.progress import Progress
from ortdoctor.runtime.client import Worker
from ortdoctor.runtime.locate import locate_runtime
from ortdoctor.schema.options import RuntimeOptions

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--external", action="store_true", help="also run tests that download or need a browser"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--external") or os.environ.get("CI"):
        return
    skip = pytest.mark.skip(reason="needs a download, a browser or another runtime: use --external")
    for item in items:
        if item.get_closest_marker("external"):
            item.add_marker(skip)


@pytest.fixture(scope="session")
def shared_worker():
    with Worker(locate_runtime(RuntimeOptions(), Progress())) as worker:
        yield worker
