"""A simulated office with a proxy and a CDN, and the logs that name its peers."""

from functools import partial

import numpy as np
import polars as pl

from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import FILE_SERVER, MONDAY, RESOLVER
from zeekml.simulator.other_logs import handshakes, lookups, proxy_requests, site_names, write_other_log
from zeekml.simulator.traffic import connections
from zeekml.units import HOUR

HOST, PROXY, CDN, LAPTOP = "10.0.1.12", "10.0.0.5", "23.0.1.1", "10.0.1.15"
START = MONDAY + 32 * HOUR
random = np.random.default_rng(0)
flows = partial(connections, random)
CALLS = START + 300 * np.arange(70)


def web(ts, peer, name, host=HOST, port=443, sent=640, received=900):
    calls = flows(ts, host, peer, port, service="ssl", duration=0.4, sent=sent, received=received)
    return calls.with_columns(name=pl.Series(np.broadcast_to(name, len(ts)).tolist()))


def queries(names, rcode=0, qtype=1, answers=None, every=20):
    ts, sizes = START + every * np.arange(len(names)), [18 + len(name) for name in names]
    asked = flows(ts, HOST, RESOLVER, 53, proto="udp", service="dns", duration=0.05, sent=sizes, received=150)
    return asked.with_columns(query=pl.Series(names), rcode=rcode, qtype=qtype, answers=pl.lit(answers, pl.String))


def tokens(count, size):
    return [random.bytes(size // 2).hex() for _ in range(count)]


def write_site(folder, office, hours, resolved=(), claimed=(), proxied=(), asked=(), move=False, as_json=False):
    """Each host polls one name on the CDN and one through the proxy. Only the laptop copies files at night."""
    ts = MONDAY + HOUR * hours[0] + np.arange(0, HOUR * len(hours), 240)
    size = {"sent": random.integers(500, 900, len(ts)), "received": random.integers(600, 3000, len(ts))}
    resolved = [
        *resolved,
        *(web(ts + n, CDN, "feed.news.com", each, **size) for n, each in enumerate(office.workstations)),
    ]
    proxied = [
        *proxied,
        *(web(ts + n, PROXY, "chat.work.com", each, 3128, **size) for n, each in enumerate(office.workstations)),
    ]
    backups = flows(ts[::15], LAPTOP, FILE_SERVER, 22, service="ssh", duration=30, sent=3e7, received=9000)
    periods = list(office.hours(hours))
    resolved.append(site_names(pl.concat(periods)))
    extra = [backups, *(part.select(backups.columns) for part in (*resolved[:-1], *claimed, *proxied, *asked))]
    logs = {
        "dns": [
            *map(lookups, resolved),
            *(part.select("ts", "uid", "id.orig_h", "id.resp_h", pl.nth(-4, -3, -2, -1)) for part in asked),
        ],
        "ssl": list(map(handshakes, [*resolved, *claimed])),
        "http": list(map(proxy_requests, proxied)),
        "dhcp": [
            pl.DataFrame(
                {"ts": ts[0] - 60, "mac": "02:00:00:00:00:15", "assigned_addr": LAPTOP, "host_name": "Anna's PC"}
            )
        ],
    }
    folder.mkdir(exist_ok=True)
    write_conn_log(folder / "conn.log", periods, extra, as_json=as_json)
    for name, parts in logs.items():
        write_other_log(folder / f"{name}.log", parts, as_json=as_json)
    for path in folder.iterdir() if move else ():  # the laptop and another host swap addresses
        path.write_text(path.read_text().replace(LAPTOP, "@").replace(HOST, LAPTOP).replace("@", HOST))
    return folder
