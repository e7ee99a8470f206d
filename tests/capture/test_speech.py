import pytest
from hypothesis import given
from hypothesis import strategies as st

from thinkwire.capture.speech import Speech


def heard(pieces):
    text, thoughts = [], []
    speech = Speech(text.append, thoughts.append)
    for piece in filter(None, pieces):
        speech.add_text(piece)
    speech.close()
    return "".join(thoughts), "".join(text)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("<think>hm</think>\n\nFour.", ("hm", "Four.")),
        ("\r\n<think>\r\na < b\r\n</think>\r\n四", ("a < b", "四")),
        ("<thinking></thinking>Four.", ("", "Four.")),
        ("<think>never closed", ("never closed", "")),
        ("Use <think>x</think> tags.", ("", "Use <think>x</think> tags.")),
        (" <thin", ("", " <thin")),
        ("<table>", ("", "<table>")),
    ],
)
@given(cuts=st.lists(st.integers(0, 40)).map(sorted))
def test_think_tags_are_found_wherever_the_tokens_split(written, expected, cuts):
    bounds = zip([0, *cuts], [*cuts, None], strict=True)
    assert heard(written[start:end] for start, end in bounds) == expected
