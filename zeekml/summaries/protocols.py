"""General knowledge of protocols. None of it says that traffic is safe: it only changes how much a flow counts."""

import numpy as np
from numpy.typing import NDArray


def _ports(*numbers: int) -> NDArray[np.bool_]:
    table = np.zeros(2**16, bool)
    table[list(numbers)] = True
    return table


SSH, DNS, NTP = 22, 53, 123
FIRST_USER_PORT, FIRST_EPHEMERAL_PORT = 1024, 32768
LARGEST_PACKET = 65_535  # as segmentation offload hands it to the sensor

# TCP: SSH, telnet, MS-RPC, SMB, the r-commands, RDP, VNC and WinRM. Only SSH has everyday uses outside a site.
REMOTE_ADMINISTRATION = _ports(22, 23, 135, 139, 445, 512, 513, 514, 3389, 5900, 5901, 5902, 5985, 5986)
# The web, IMAP, XMPP, push notifications and MQTT, whose clients hold idle connections open for hours.
KEPT_OPEN = _ports(80, 143, 443, 993, 1883, 5222, 5223, 5228, 8883)
# UDP inside a site: DHCP, NetBIOS, SSDP, WS-Discovery, mDNS and LLMNR.
DISCOVERY = _ports(67, 68, 137, 138, 546, 547, 1900, 3702, 5353, 5355)
# TCP inside a site: UPnP's events, Web Services on Devices, and Windows' sharing of updates.
HOUSEKEEPING = _ports(2869, 5357, 7680)
# UDP: STUN and TURN, RTP, and the ranges of Zoom and Google Meet.
MEDIA = _ports(*range(3478, 3482), 5004, *range(8801, 8811), *range(19302, 19310))
# ICMP types that ask for an answer: echo, timestamp, information, address mask and ICMPv6's echo.
ICMP_REQUESTS = _ports(8, 13, 15, 17, 128)
