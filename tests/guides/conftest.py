import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def disposable_host():
    if not os.environ.get("MCP_RELAY_DISPOSABLE_HOST"):
        pytest.skip("it changes the host for good; './bootstrap test system' runs it on a new one")
