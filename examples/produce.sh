#!/bin/sh
# Publishes a short conversation with kcat alone. Arguments go to kcat, as in `-X security.protocol=SSL`.
set -eu

# Each line is the session id, a tab, and the event. JSON never holds a raw tab, so the split is safe.
# kcat hashes keys with CRC32 by default, which would cost most records a second trip through Kafka.
# Idempotence keeps a session's turns in order when a request is retried.
printf '%s\t%s\n' \
  kcat-1 '{"session_id": "kcat-1", "role": "user", "content": "Hello"}' \
  kcat-1 '{"session_id": "kcat-1", "role": "assistant", "content": "Hi. How can I help?"}' \
  kcat-2 '{"session_id": "kcat-2", "type": "score", "risk_score": 0.85, "harm_category": "fraud"}' |
  kcat -P -b "$TURNWATCH_KAFKA" -t "${TURNWATCH_PREFIX:-turnwatch}.turns" -K '\t' \
    -X partitioner=murmur2_random -X enable.idempotence=true "$@"
