"""The numbers that sway a verdict, in the order in which a flow meets them.

They were chosen with the detection benchmark, which must judge any change. Three tables are apart: each measure's unit
and span in summaries/measures.py, the counters' groups in scoring/counters.py, and the networks' sizes in
training/presets.py.
"""

from zeekml.units import DAY, HOUR, MINUTE

# Reading a row as a call. Harmless shapes are discounted and never dropped, or an attacker could hide in them.

CHATTER = 0.02  # how much a routine call or lookup counts
KNOCK_BYTES = 1000  # an inbound call with fewer got nowhere
DOWNLOAD_BYTES = 200_000  # a call that fetches more from outside, and sends little, is a download
CONFERENCE_WEIGHT = 2e-5  # how much a video call's bytes, packets and seconds count
FASTEST_CONFERENCE = 2e6  # bytes a second; anything faster is a transfer

# Names

# A server that has answered for so many is a resolver, and not one that an implant was told to ask. A local or a
# well-known one needs to have answered only once.
RESOLVER_DOMAINS = 3
ROOMY_NAME_BYTES = 25.0  # a lookup of an address counts in full if its name could carry this much
ANSWER_LASTS = 3 * DAY  # for so long a DNS answer gives its name to calls to the address
LEASE_LASTS = 8 * DAY  # for so long a DHCP lease tells which machine has the address
ASKED_LATELY = 12 * HOUR  # a name that the host asked for within this time is not new

# A relation's totals

RELATION_GROWTH = 1.25  # a relation is scored each time a total has grown by this much, and hourly while it lasts
VISIT_SECONDS = 2.0  # flows that start closer than this are one visit, as when a browser opens several
RETURN_PAUSE = 5 * MINUTE  # a call this long after the last return is another
REQUEST_BYTES = 2000  # what an ordinary request sends, which is not yet a transfer
RESPONSE_BYTES = 5000  # and what it gets back
REQUEST_PACKETS = 15  # and the packets that it takes
QUERY_BYTES = 60  # what an ordinary DNS query sends
LEAST_MESSAGE_BYTES = 10  # packets that carry less on average are acknowledgements, and not keystrokes or commands
KEEP_ALIVE_SECONDS = 30.0  # one packet in this time only keeps a connection open
# Bytes a second; a download or a radio stream may stay connected for as long as it needs at this rate.
STREAM_RATE = 8000

# A host's counts

HOST_GROWTH = 1.4  # a host is scored each time a count has grown by this much, and once in each interval
MOST_CALLS_EACH = 15  # past these four amounts, one relation adds no more to what its host spreads over many
MOST_RETURNS_EACH = 4
MOST_SENT_EACH = 2e6
MOST_RECEIVED_EACH = 2e7
LONE_CALL_SECONDS = 20.0  # a page loads many things at once, and an implant calls by itself
LONGEST_REVISIT = 4 * HOUR  # a longer gap does not count, since people come back to a site on the next day too
SIZE_TOLERANCE = 0.03  # by this share two requests of one size may differ
LOOKUPS_A_CALL = 2  # DNS lookups that each call accounts for
SPARE_LOOKUPS = 40  # so many may lead to no call before any counts
SCANNING_PROBES = 5  # a host with so many recent probes or new ports is scanning

# What is familiar and usual

ESTABLISHED_FLOWS = 20  # with so many, a service is a better guide to what is usual than the whole network
COMMON_CALLERS = 5  # more than a service's administrators, so one more is no news
SERVER_CLIENTS = 3  # so many make a host a server, if it calls fewer outside places itself
# The quantile over a service's local callers that is usual. It is rounded down, so of a few callers it is the second
# highest.
USUAL_OVER_HOSTS = 0.9
USUAL_OVER_OUTSIDERS = 0.99  # the same over callers from outside
TRAINING_SCAN_PROBES = 20  # what a host finds while it makes so many within minutes is familiar to nobody else
RHYTHM_CALLS = 4  # with fewer in each part of the training log, a lasting relation is taken to be steady
SHORTEST_STRETCHED = 4 * HOUR  # a shorter log is not stretched further to stand for a total's whole span
USUAL_INTERVAL = 0.9  # the quantile of a host's active intervals that is usual for it

# SOVAE's inputs

KEPT_OPEN_LEEWAY = 300  # times the unit of time connected, on ports where idle connections are normal
DOWNLOAD_LEEWAY = 1e5  # times the unit of bytes received, for those from outside
LOOKUP_LEEWAY = 0.02  # times the unit of bytes sent, for those in DNS names
KNOWN_RUSH_LEEWAY = 2  # times the unit of calls in 2 minutes, to a service that the host knows
CLOCKWORK_WEIGHT = 1.5  # of calls that are both steady and alike
DAILY_CALL_EXCESS = 2.1  # the excess of steady hours that one call a day reaches, as checks for updates do
PUBLIC_WEIGHT = 0.6  # of outsiders' calls to a public service
CLOSED_PORT_WEIGHT = 0.3  # of outsiders' calls to a closed port
FIRST_ACCESS_EXCESS = 3.0  # these three count as much as an amount that is e to this power times the usual
NEW_PEER_EXCESS = 1.0
NEW_PORT_EXCESS = 2.0
# Novelty counts in full from this length of the excesses, since tiny new relations come and go all day.
FULLY_NEW_FROM = 3.5

# The counters

RETRY_LEEWAY = 10  # times a rate's unit, for failed calls from outside or to a familiar service
FAMILIAR_LEEWAY = 2  # times a rate's unit, for other calls to a familiar service, which programs make in bursts
FASTEST_BEACON = 6  # calls in 10 s; more are a flood

# Each network's scale

# The least errors, in natural-log units, that are a surprise of 1. Training can only raise them: in a short or uniform
# log, anything at all would look extreme.
LEAST_RELATION_ERROR = 2.2
LEAST_HOST_ERROR = 2.5
MOST_OVER_LEAST = 1.5  # times by which it may raise them, so that attacks in the log cannot blind a scorer
OUTLIER = 1.1  # times the least error; what the other folds miss by more is not fitted, as it may be an attack
MAY_BE_ATTACK = 2.0  # and what they miss by this much does not set the scale
MOST_FITTED_HOST_EXCESS = 4.0  # a host with more of anything but browsing is not fitted, whoever else did the same

# From findings to notices

NOTABLE = 0.5  # a lesser surprise is no finding
SUDDEN_CALLS = 20  # so many at once are a flood, if they are most of the relation's
SMALL_TRANSFER = 1e6  # bytes that any connection may send in passing
LARGE_TRANSFER = 1e8  # bytes that a remote desktop may send in passing
# Surprises add as squares. The strongest scorer's counts in full and each other's for this much, since they are seldom
# independent.
OTHER_SCORERS = 0.25
OTHER_INCIDENTS = 0.25  # how much the host's other incidents add, likewise
SUPPORTS_FROM = 0.7  # of the threshold; weaker incidents add nothing, since a busy host always has some
SUPPORT_LASTS = 3 * HOUR  # for so long an incident adds to the host's others
QUIET = 6 * HOUR  # an incident ends after this long with no finding
QUIET_BEACON = 26 * HOUR  # a slow beacon is silent for longer
WORSE = 2.0  # an incident is raised again once its score has grown so many times over
WORSE_AGAIN = 3.0  # and after that, so many
WORSE_AFTER = 10 * MINUTE  # but never sooner than this after its last notice
STRONG = 1.5  # times the threshold; severity rises a step at each of these two
VERY_STRONG = 2.5
ALIKE_NOTICES = 3  # a day, of one type about one host or one service; further ones are summarised
CROWD_GROWTH = 25  # a summary notice is renewed each time its crowd has grown this many times over
LONGEST_STORY_PAUSE = DAY  # between one incident's end and the next one's beginning
STORY_STAGES = 3  # so many types of incident are more than chance
STORY_REPEATS = 0.25  # how much a further incident of the same type adds to a story's score

# The budget

HOSTS_PER_DAILY_NOTICE = 250  # the default budget is one notice a day, and one more for so many hosts
# Harmless incidents thin out about this fast as the threshold rises. It stands in where a replay saw too few.
FALSE_NOTICE_DECAY = 6.0
CHANCE_NOTICES = 3  # so many in a replay may be chance, however short the log

# What training does not learn, and busy hosts

# The score from which an incident is left out, whatever the budget. Weaker ones are mostly harmless, and learning them
# hides little.
SUSPICIOUS = 1.5
SUSPICIOUS_ON_NEW_HOST = 2.0  # a host that was on for only a few hours has all its routine in them
IMPLANT_LASTS = 3 * HOUR  # a strong lead is left out if it kept in touch for so long
BUSY_PARTS = 6  # a host is busy if incidents of one kind began in so many of the log's twelve parts
BUSY_A_DAY = 3  # its scores are then divided by the least of its so many highest a day,
BUSY_MARGIN = 1.25  # times this margin,
BUSY_MOST_ROOM = 2.0  # but by no more than this

# Hunting

ROTATION_PREFIXES = 3  # calls of one size must go to so many to be one candidate
LEAST_PROBES = 10  # that make a candidate
RELAY_CLIENTS = 3  # so many make a host a relay for the service that they call
RELAY_PEERS = 20  # a host that sends much the same to so many places does so as its job
ROLE_WEIGHT = 0.4  # of what goes with such a role
LOCAL_WEIGHT = 0.4  # of what stays inside the site or comes from outside
LOOKUP_WEIGHT = 0.8  # of DNS lookups
ROTATION_WEIGHT = 0.8  # of calls to changing addresses
KEPT_OPEN_WEIGHT = 0.3  # of time on a port where idle connections are normal
COMPANY_EXCUSE = 2.0  # how much other hosts that do the same excuse a relation
NEIGHBOUR_EXCUSE = 0.15  # how much calls to the provider's other addresses do
ODD_PORT_WEIGHT = 0.25  # how much a port that is used nowhere else adds
TRIVIAL_CANDIDATE = 0.2  # one whose inputs have a smaller Euclidean length is not scored
MOST_FITTED_CANDIDATE = 2.0  # one with a greater length is not fitted, so that two implants cannot excuse each other
EXPECTED_WEIGHT = 0.3  # of what the model expects, since some of what it learned may be an attack
STRONG_LEAD = 1.9  # the length of the errors that is a score of 1; a day of hourly calls to a rare place reaches it
