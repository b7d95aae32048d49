from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.judge.builtin.pieces import PIECE_CHARS, split_into_pieces

SENTENCE = "This sentence should be read on its own."
FILLER = "The garden was quiet that morning. " * 20


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([" ", " ", " ", ". ", "\n", "\n\n", '", "', "? A ", ", "]), max_size=300))
def test_every_word_lands_in_a_piece(separators):
    text = "".join(f"w{number}x{separator}" for number, separator in enumerate(separators))
    pieces = "|".join(split_into_pieces(text))
    assert all(f"w{number}x" in pieces for number in range(len(separators)))


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(), max_size=60), st.integers(1, 60))
def test_any_text_gives_short_valid_pieces(text, repeats):
    for piece in split_into_pieces(text * repeats):
        assert 0 < len(piece) <= PIECE_CHARS
        assert piece.encode().decode() == piece


def test_text_with_no_spaces_is_covered():
    characters = [chr(0x4E00 + offset) for offset in range(3000)]
    assert set("".join(split_into_pieces("".join(characters)))) == set(characters)


def test_a_wrapped_sentence_stays_whole():
    for line_end in ("\n", "\r\n"):
        for filler in (FILLER[:start] for start in range(0, len(FILLER), 35)):
            text = filler + SENTENCE.replace(" be ", f"{line_end}be ") + FILLER
            assert any(SENTENCE in piece for piece in split_into_pieces(text))


def test_invisible_characters_do_not_break_up_a_sentence():
    assert split_into_pieces(("\u200b" * 50).join(SENTENCE)) == [SENTENCE]


def test_a_repeated_piece_is_read_once():
    assert len(split_into_pieces(FILLER * 50)) == 1
