import pytest

from zeekml.daemon.broker_transport import find_bindings


@pytest.fixture(autouse=True)
def _broker_needs_its_bindings(request):
    transport = request.node.callspec.params.get("transport") if hasattr(request.node, "callspec") else None
    if transport == "broker" and isinstance(reason := find_bindings(), str):
        pytest.skip(reason)
