"""A Zeek cluster on loopback: a logger, a manager and two workers."""

import subprocess

from tests.processes import free_port


def zeromq_endpoints():
    script = ""
    for name, other in (("xpub", "xsub"), ("xsub", "xpub")):
        endpoint = f'"tcp://127.0.0.1:{free_port()}"'
        script += f"redef Cluster::Backend::ZeroMQ::listen_{name}_endpoint = {endpoint};\n"
        script += f"redef Cluster::Backend::ZeroMQ::connect_{other}_endpoint = {endpoint};\n"
    return script


class Cluster:
    def __init__(self, sensor, backend, script=""):
        self._sensor = sensor
        (sensor.folder / "cluster-layout.zeek").write_text(f"""
            redef Cluster::manager_is_logger = F;
            redef Cluster::nodes = {{
                ["logger"] = [$node_type=Cluster::LOGGER, $ip=127.0.0.1, $p={free_port()}/tcp, $manager="manager"],
                ["manager"] = [$node_type=Cluster::MANAGER, $ip=127.0.0.1, $p={free_port()}/tcp],
                ["worker-0"] = [$node_type=Cluster::WORKER, $ip=127.0.0.1, $manager="manager"],
                ["worker-1"] = [$node_type=Cluster::WORKER, $ip=127.0.0.1, $manager="manager"],
            }};""")
        is_8_0 = " 8.0." in subprocess.check_output(["zeek", "--version"], text=True)
        if backend == "zeromq":
            self._script = f"@load frameworks/cluster/backend/zeromq{'/connect' * is_8_0}\n{zeromq_endpoints()}"
        else:
            self._script = "" if is_8_0 else "@load frameworks/cluster/backend/broker\n"
        self._script += (
            f"redef Log::default_rotation_interval = 0secs;\nredef Cluster::retry_interval = 1sec;\n{script}\n"
        )

    def start(self, node, *arguments, script=""):
        """The logger's folder is the sensor's `zeek`."""
        paths = subprocess.check_output(["zeek-config", "--zeekpath"], text=True).strip()
        return self._sensor.zeek(
            "-b",
            *arguments,
            script=self._script + script,
            name="zeek" if node == "logger" else node,
            CLUSTER_NODE=node,
            ZEEKPATH=f"{paths}:{self._sensor.folder}",
            ZEEK_DEFAULT_LISTEN_ADDRESS="127.0.0.1",
        )
