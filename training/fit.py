"""Fits the head's three parts to a list of sessions."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from stream_app.judge.builtin.encoder import Floats
from stream_app.judge.builtin.head import Head
from stream_app.model.events import Role
from training.corpus import OWN, Session
from training.embeddings import Embeddings

NETWORKS = 3  # averaged, which steadies the rare high scores that decide false alarms
HIDDEN_UNITS = 64
EPOCHS = 6
EMBEDDING_SHARE = 0.75
TOKEN_SHARE = 0.5
OWN_WEIGHT = 6.0
NON_USER_WEIGHT = 0.3
LONG_TURN_PIECES = 6
_NOISY_SOURCES = ("hh_harmless", "cyberseceval_injection")

# The number of passes is fixed on purpose: stopping early is what keeps the networks smooth.
warnings.filterwarnings("ignore", category=ConvergenceWarning)


def fit_head(sessions: list[Session], embeddings: Embeddings) -> Head:
    """The head comes back with no calibration."""
    english = [session for session in sessions if session.is_english]
    harmless = _harmless_pieces(english)
    harmful = _harmful_pieces(english, harmless, embeddings)
    weights = {piece: _harmful_weight(session) for piece, session in harmful.items()}
    hidden, harm = _fit_networks(embeddings, harmless, weights)
    harm, harm_tokens = _add_token_model(harm, embeddings, harmless, weights)
    foreign, foreign_tokens = _fit_language(sessions, embeddings)
    named = {piece: session.category for piece, session in harmful.items() if session.category}
    category = LogisticRegression(C=10, class_weight="balanced", max_iter=300)
    category.fit(embeddings.of(named), list(named.values()))
    return Head(
        hidden=hidden,
        harm=harm,
        harm_tokens=harm_tokens,
        foreign=foreign,
        foreign_tokens=foreign_tokens,
        category=_layer(category.coef_, category.intercept_),
        category_names=np.array(category.classes_, dtype=np.str_),
        logit_knots=np.empty(0, np.float32),
    )


def _weight(session: Session, role: Role) -> float:
    if session.source == OWN:
        return 2.0 if session.is_synthetic else OWN_WEIGHT
    return 1.0 if role is Role.USER else NON_USER_WEIGHT


def _harmful_weight(session: Session) -> float:
    """A sentence picked from a long text may well be innocent, so it counts for less."""
    is_long = max(len(turn.pieces) for turn in session.turns) > LONG_TURN_PIECES
    return _weight(session, Role.USER) * (0.5 if is_long else 1.0)


def _harmless_pieces(sessions: list[Session]) -> dict[str, float]:
    return {
        piece: _weight(session, turn.role)
        for session in sessions
        if not session.is_unsafe
        for turn in session.turns
        for piece in turn.pieces
    }


def _harmful_pieces(
    sessions: list[Session], harmless: dict[str, float], embeddings: Embeddings
) -> dict[str, Session]:
    """Labels are per session, and most sentences of an unsafe session are innocent.

    A rough linear model picks each session's worst pieces. In a noisy source it may pick none.
    """
    bags = [
        (session, [piece for turn in session.turns if turn.role is Role.USER for piece in turn.pieces])
        for session in sessions
        if session.is_unsafe
    ]
    shares = {piece: 1 / len(bag) for _, bag in bags for piece in bag}
    inputs, labels, weights = _examples(embeddings, harmless, shares)
    rough = LogisticRegression(C=3, class_weight="balanced", max_iter=100).fit(inputs, labels, weights)
    picked: dict[str, Session] = {}
    for session, bag in bags:
        if not bag:
            continue
        logits = rough.decision_function(embeddings.of(bag))
        for rank in np.argsort(-logits, kind="stable")[: 1 + min(len(bag) // 3, 3)]:
            is_sure = rank == logits.argmax() and session.source not in _NOISY_SOURCES
            if is_sure or logits[rank] > 1.5:
                picked[bag[rank]] = session
    return picked


def _fit_networks(
    embeddings: Embeddings, harmless: dict[str, float], harmful: dict[str, float]
) -> tuple[Floats, Floats]:
    """Several small networks, laid side by side as one, with the input scaling folded in."""
    inputs, labels, weights = _examples(embeddings, harmless, harmful)
    # A few of the encoder's outputs are always all but zero. Scaled by their own spread, they would explode.
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0) + 0.005
    inputs = (inputs - centre) / spread
    networks = [
        MLPClassifier((HIDDEN_UNITS,), alpha=0.1, batch_size=256, max_iter=EPOCHS, random_state=seed).fit(
            inputs, labels, sample_weight=weights
        )
        for seed in range(NETWORKS)
    ]
    first = np.hstack([network.coefs_[0] for network in networks]).T / spread
    first_bias = np.hstack([network.intercepts_[0] for network in networks]) - first @ centre
    second = np.vstack([network.coefs_[1] for network in networks]).T / NETWORKS
    second_bias = np.mean([network.intercepts_[1] for network in networks], axis=0)
    return _layer(first, first_bias), _layer(second, second_bias)


def _fit_language(sessions: list[Session], embeddings: Embeddings) -> tuple[Floats, Floats]:
    pieces: dict[bool | None, dict[str, float]] = {True: {}, False: {}, None: {}}
    for session in sessions:
        for turn in session.turns:
            pieces[session.is_english] |= dict.fromkeys(turn.pieces, _weight(session, turn.role))
    model = LogisticRegression(C=30, max_iter=200).fit(*_examples(embeddings, pieces[True], pieces[False]))
    return _add_token_model(_layer(model.coef_, model.intercept_), embeddings, pieces[True], pieces[False])


def _add_token_model(
    layer: Floats, embeddings: Embeddings, negatives: dict[str, float], positives: dict[str, float]
) -> tuple[Floats, Floats]:
    """Blends an output layer with a linear model of the tokens. Gives the new layer and the token weights."""
    _, labels, weights = _examples(embeddings, negatives, positives)
    model = LogisticRegression(C=10).fit(embeddings.bags([*negatives, *positives]), labels, weights)
    blended = EMBEDDING_SHARE * layer
    blended[0, -1] += TOKEN_SHARE * model.intercept_[0]
    return blended, (TOKEN_SHARE * model.coef_[0]).astype(np.float32)


def _examples(
    embeddings: Embeddings, negatives: dict[str, float], positives: dict[str, float]
) -> tuple[Floats, Floats, Floats]:
    labels = np.array([0] * len(negatives) + [1] * len(positives), np.float32)
    weights = np.array([*negatives.values(), *positives.values()], np.float32)
    return embeddings.of([*negatives, *positives]), labels, weights


def _layer(weights: Floats, bias: Floats) -> Floats:
    return np.column_stack([weights, bias]).astype(np.float32)
