"""Fixed limits on input. docs/operations.md lists them for users."""

MIB = 1024 * 1024

RECORD_BYTES = 4 * MIB
RENDERED_BYTES = 5 * MIB  # a record's messages as the judge reads them, JSON-encoded
KAFKA_MESSAGE_BYTES = 8 * MIB  # what the topics must accept, so that a record's evidence always fits
FILE_ITEM_BYTES = 64 * MIB  # one line of a JSONL file, or one item of a JSON file
NESTING_LEVELS = 64
ID_CHARS = 256
NAMES_IN_A_LIST = 32  # roles or data classes
COMMENT_CHARS = 4000
REVIEW_COMMAND_BYTES = MIB
HTTP_BODY_BYTES = 32 * MIB  # with media, which is stripped before the record is published
TURN_INDEX = 1_000_000

SESSION_INPUTS = 20_000
SESSION_TURNS = 20_000
SESSION_CHARS = 16_000_000

# A session floods when this many of its inputs are waiting and it sent them faster than this.
FLOOD_BACKLOG = 500
FLOOD_INPUTS_PER_S = 10
# It also floods when it fills this share of a worker's room for inputs, at over one a second.
FLOOD_ROOM_SHARE = 0.25
