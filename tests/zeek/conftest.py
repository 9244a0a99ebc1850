import pytest

from zeekml.daemon.broker_transport import find_bindings


@pytest.fixture(autouse=True)
def _broker_needs_its_bindings_and_tls(request):
    transport = request.node.callspec.params.get("transport") if hasattr(request.node, "callspec") else None
    if transport == "broker":
        if isinstance(reason := find_bindings(), str):
            pytest.skip(reason)
        request.getfixturevalue("sensor").use_tls("broker")
