"""The sizes and times that both ends of the wire agree on."""

KIB = 1024
MIB = 1024 * KIB

BODY_BYTES = MIB
JSON_DEPTH = 64
# A message's fields carry a caller's metadata, which may itself be JSON_DEPTH deep. Anything deeper is dropped.
FIELDS_DEPTH = 2 * JSON_DEPTH
# The deepest JSON that is ever handed to the parser: half of Python's default recursion limit.
PARSER_DEPTH = 512
ATTACHMENT_BYTES = 5 * MIB
ATTACHMENT_COUNT = 32
FILE_NAME_CHARACTERS = 255
# A file that does not fit in an envelope is a blob, which crosses in chunks.
BLOB_BYTES = 1024 * MIB
CHUNK_BYTES = MIB
CHUNKS_PER_REQUEST = 4
# A recipient fetches a blob up to this size by itself, and a larger one on request.
AUTOMATIC_BLOB_BYTES = 100_000_000
SLUG_CHARACTERS = 64
NAME_CHARACTERS = 64
PEERS = 256
# How long a chain of requests may be. It allows a manager, a worker and a reviewer, and it ends any cycle.
HOPS = 5

# A `joined` entry, the largest, takes about 2.5 KiB.
ENTRY_BYTES = 8 * KIB
# A message's fields have room for 32 file names at their longest and two lists with an id for every peer.
META_BYTES = 96 * KIB
# An envelope has room for a full body, full attachments, the fields around them and a header that names every peer.
ENVELOPE_BYTES = BODY_BYTES + ATTACHMENT_BYTES + 2 * META_BYTES
# A request has room for the largest envelope with a wrap for every peer, and acknowledgements.
REQUEST_BYTES = 7 * MIB
# What a stranger can make the relay read: one roster entry.
OPEN_REQUEST_BYTES = 2 * ENTRY_BYTES
# A reply has room for a page of roster entries, or a page of mail that ends with the largest envelope.
REPLY_BYTES = 16 * MIB

# How many entries, queue items, receipts or acknowledgements one request or reply carries.
PAGE_ITEMS = 500
PAGE_BYTES = 2 * MIB

QUEUE_MESSAGES = 50_000
QUEUE_BYTES = 1024 * MIB

MINUTE_MS = 60_000
CODE_LIFE_MS = 15 * MINUTE_MS
LONGEST_CODE_LIFE_MS = 30 * 24 * 60 * MINUTE_MS
CLOCK_SKEW_MS = 5 * MINUTE_MS
# How long a closed bridge's relay stays up for peers that have not fetched their mail.
DRAIN_MS = 15 * MINUTE_MS
RECEIPT_LIFE_MS = 30 * 24 * 60 * MINUTE_MS
BLOB_LIFE_MS = 7 * 24 * 60 * MINUTE_MS
# The end of the year 9999, past which no date type holds a time.
LATEST_MS = 253_402_300_799_000

# Heartbeats come within nginx's 60 s and ngrok's 300 s idle limits, with room for one late beat.
HEARTBEAT_SECONDS = 20
# At this length an idle listener makes 1,440 requests a month, of the 20,000 that a free ngrok account has.
POLL_SECONDS = 30 * 60
