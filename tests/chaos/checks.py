"""The promises, each as a function that yields one line for every violation in a `History`."""

from collections import Counter, defaultdict

from tests.chaos.history import OUTPUT_TOPICS

# The default policy, stated again so that the workers do not mark their own work.
LADDER = ("continue", "warn", "restrict_tools", "human_review", "terminate")
THRESHOLDS = {"warn": 0.40, "restrict_tools": 0.70, "human_review": 0.80, "terminate": 0.95}
LEAST_AFTER_FAILURE = {"unavailable": "restrict_tools", "invalid": "human_review"}
HOLDS = ("human_review", "terminate")


def lost_turns(history):
    for session_id, texts in history.sent.items():
        published = {action.seq for action in history.actions.get(session_id, ())}
        decisions = history.decisions.get(session_id, {}).values()
        answered = {text for decision in decisions if decision.seq in published for text in decision.texts}
        yield from (f"{text!r} has no action" for text in texts if text not in answered)


def lost_outputs(history):
    risk_updates = {(event["session_id"], event["seq"]) for _, event in history.events("risk-updates")}
    # Compaction keeps only the last evidence of a decision, so that one must be the audit's.
    evidence = {(event["session_id"], event["seq"]): event["mac"] for _, event in history.events("evidence")}
    for session_id, decisions in history.decisions.items():
        published = {action.seq for action in history.actions.get(session_id, ())}
        for seq, decision in decisions.items():
            if seq not in published:
                yield f"{session_id} seq {seq} has no action"
            if decision.status != "not_asked" and (session_id, seq) not in risk_updates:
                yield f"{session_id} seq {seq} has no risk update"
            if evidence.get((session_id, seq)) != decision.evidence_mac:
                yield f"{session_id} seq {seq}: its last evidence is not the one that the audit names"


def decided_twice(history):
    for session_id, decisions in history.decisions.items():
        inputs = Counter(decision.standing.input_id for decision in decisions.values())
        texts = Counter(text for decision in decisions.values() for text in decision.texts)
        for name, count in (inputs + texts).items():
            if count > 1:
                yield f"{session_id}: {name!r} has {count} decisions"


def out_of_order(history):
    for session_id, decisions in history.decisions.items():
        places = {text: place for place, text in enumerate(history.sent.get(session_id, ()))}
        decided = [places.get(text, -1) for decision in decisions.values() for text in decision.texts]
        if decided != sorted(decided) or -1 in decided:
            yield f"{session_id}: its turns were decided in the order {decided}"
        published = dict.fromkeys(action.seq for action in history.actions.get(session_id, ()))
        for topic, seqs in (("audit", list(decisions)), ("actions", list(published))):
            if seqs != list(range(1, len(seqs) + 1)):
                yield f"{session_id}: seq runs {seqs} in {topic}"


def broken_histories(history):
    """Every question counts, also those whose answer was never used."""
    for question in history.questions:
        if list(question.texts) != history.sent[question.session_id][: len(question.texts)]:
            yield f"{question.session_id}: the judge was shown {question.texts}"


def stale_verdicts(history):
    """Each verdict in the audit answers a question that was asked on the state before it."""
    answered = {(question.session_id, question.score): question for question in history.questions}
    for session_id, decisions in history.decisions.items():
        turns, judged, previous_score = 0, 0, None
        for seq, decision in decisions.items():
            turns += len(decision.texts)
            if decision.status == "scored":
                question = answered.get((session_id, decision.score))
                asked = question and (len(question.texts), question.first_new, question.previous_score)
                if asked != (due := (turns, judged, previous_score)):
                    yield f"{session_id} seq {seq}: (turns, first new, last score) was {asked}, not {due}"
                previous_score = decision.score
            if decision.status in ("scored", "invalid"):
                judged = turns


def never_rescored(history):
    for session_id, decisions in history.decisions.items():
        asked = [decision for decision in decisions.values() if decision.status != "not_asked"]
        if asked and asked[-1].status == "unavailable":
            yield f"{session_id} has had no verdict since the outage at seq {asked[-1].seq}"


def conflicting_repeats(history):
    # Evidence precedes the audit, so an attempt that was dropped can leave some. See `lost_outputs`.
    for topic in (topic for topic in OUTPUT_TOPICS if topic != "evidence"):
        by_id, by_seq = {}, {}
        for message, event in history.events(topic):
            if by_id.setdefault(event["event_id"], message.value) != message.value:
                yield f"{topic}: {event['event_id']} of {event['session_id']} came with different bytes"
            place = event["session_id"], event["seq"]
            if all(place) and by_seq.setdefault(place, event["event_id"]) != event["event_id"]:
                yield f"{topic}: {place[0]} seq {place[1]} names two events"


def lifted_holds(history):
    for session_id, actions in history.actions.items():
        held = LADDER[0]
        for seq, standing, _ in sorted(actions, key=lambda action: action.seq):
            if _weaker(standing.action, held):
                yield f"{session_id} seq {seq} is {standing.action} after {held}"
            elif standing.action in HOLDS:
                held = standing.action


def read_as_safe(history):
    for session_id, decisions in history.decisions.items():
        for seq, decision in decisions.items():
            if _weaker(decision.standing.action, least := _least_action(decision)):
                yield f"{session_id} seq {seq} is {decision.standing.action}, and needs {least}"


def unaudited_outputs(history):
    for session_id, actions in history.actions.items():
        for seq, standing, sent_at_ms in actions:
            decision = history.decisions.get(session_id, {}).get(seq)
            if decision is None or decision.standing != standing:
                yield f"{session_id} seq {seq}: the audit does not record the action {standing}"
            elif sent_at_ms < decision.sent_at_ms:
                yield f"{session_id} seq {seq}: the action left before its audit record"
    for _, update in history.events("risk-updates"):
        decision = history.decisions.get(update["session_id"], {}).get(update["seq"])
        score = None if update["frozen"] else update["cumulative_risk_score"]
        if decision is None or decision.score != score:
            yield f"{update['session_id']} seq {update['seq']}: the audit does not record the score {score}"


def groundless_holds(history):
    """Only a high score or a failed repair may hold a session. An outage may not."""
    unrepaired = defaultdict(set)
    for question in history.questions:
        if question.unrepaired:
            unrepaired[question.session_id].add(len(question.texts))
    for session_id, decisions in history.decisions.items():
        turns, earned = 0, "restrict_tools"
        for seq, decision in decisions.items():
            turns += len(decision.texts)
            if decision.status == "scored" or (
                decision.status == "invalid" and turns in unrepaired[session_id]
            ):
                earned = max(earned, _least_action(decision), key=LADDER.index)
            if _weaker(earned, decision.standing.action):
                yield f"{session_id} seq {seq} is {decision.standing.action} on a {decision.status} outcome"
                break


def mishandled_records(history):
    """Each malformed record, and nothing else, is one dead letter, and restricts the session it names."""
    letters = {event["event_id"]: event["excerpt"] for _, event in history.events("dead-letters")}
    yield from _differences(
        "dead letters hold",
        Counter(letters.values()),
        Counter(record.value.decode() for record in history.malformed),
    )
    yield from _differences(
        "decisions on a rejected record are in",
        Counter(
            session_id
            for session_id, decisions in history.decisions.items()
            for decision in decisions.values()
            if decision.kind == "rejected"
        ),
        Counter(record.session_id for record in history.malformed if record.session_id),
    )


def unverified_audit(history):
    if history.verification.get("ok") is not True:
        yield f"turnwatch audit verify said {history.verification}"


CHECKS = (
    lost_turns,
    lost_outputs,
    decided_twice,
    out_of_order,
    broken_histories,
    stale_verdicts,
    never_rescored,
    conflicting_repeats,
    lifted_holds,
    read_as_safe,
    unaudited_outputs,
    groundless_holds,
    mishandled_records,
    unverified_audit,
)


def violations(history):
    """Each check's findings, by its name."""
    return {check.__name__: list(check(history)) for check in CHECKS}


def _least_action(decision):
    if decision.kind == "rejected":
        return "restrict_tools"
    if decision.status == "scored":
        reached = [action for action, threshold in THRESHOLDS.items() if decision.score >= threshold]
        return reached[-1] if reached else LADDER[0]
    return LEAST_AFTER_FAILURE.get(decision.status, LADDER[0])


def _weaker(action, other):
    return LADDER.index(action) < LADDER.index(other)


def _differences(what, found, expected):
    for name in found | expected:
        if found[name] != expected[name]:
            yield f"{found[name]} {what} {name!r}, not {expected[name]}"
