"""Names for peers and hosts, from Zeek's dns, ssl, http and dhcp logs. Nothing here makes a lookup."""
