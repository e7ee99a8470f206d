"""Finding secrets by the names that they are filed under."""

import operator
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

MASK = "[masked]"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET = re.compile(
    r"""
      pass(word|wd|phrase|code) | secret(?!ar) | credential | authorization | cookie
    | (api|access|private|signing|encryption|session|subscription|master|ssh|auth)\ ?keys?\b
    | (access|refresh|auth|api|bearer)\ ?tokens\b | token(\ value)?$
    | \b(pwd|jwt|bearer|cvv|cvc|otp|dsn)\b | \bauth$ | connection\ ?string
    """,
    re.VERBOSE,
)
_QUOTED_KEY = re.compile(r"""["']([\w .-]{1,64})\\?["']\s{0,8}:\s{0,8}""")
_SCALAR = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[\w.+-]++(?![('"])""")
_SPACE = r"[ \t]{0,8}+"
_SCHEMES = "bearer|basic|token|bot|digest|apikey|api-key|key|negotiate|oauth"
_VALUE = r"""[^\s"'\\]++"""
# Only names that prose doesn't use, or "Token: a unit of text" would be masked.
_HEADERS = [
    re.compile(rf"(?P<start>(?<![\w-]){start}){value}", re.IGNORECASE)
    for start, value in [
        (rf"(?P<name>(proxy-)?authorization):{_SPACE}({_SCHEMES}) ", _VALUE),
        # After any other scheme, or none, only what can't be a word.
        (
            rf"(?P<name>(proxy-)?authorization):{_SPACE}([a-z-]{{1,20}}+ )?",
            rf"(?=[a-z]*+[\d=_]){_VALUE}",
        ),
        (rf"(?P<name>(x|api)-[\w-]{{1,64}}+):{_SPACE}(({_SCHEMES}) )?+", _VALUE),
        (rf"(?P<name>(set-)?cookie):{_SPACE}", r"""[\w.-]++=[^\r\n"'\\]*+"""),
    ]
]
_URL_PASSWORD = re.compile(r"""(://[^\s/?#:"']{0,256}+:)[^\s/?#"']{1,512}@""")
_QUERY_VALUE = re.compile(r"""(?P<start>[?&#](?P<name>[\w.-]{1,64}+)=)[^\s&#"'\\<>)]++""")
_SECRET_PARAMETER = re.compile(r"key|sig|appid|.*signature", re.IGNORECASE)


@lru_cache(maxsize=4096)
def is_secret(key: str) -> bool:
    """True of `X-Api-Key` and `accessToken`, and not of `max_tokens`."""
    return bool(_SECRET.search(" ".join(_WORD.findall(key)).lower()))


def mask_text(text: str) -> str:
    for header in _HEADERS:
        text = header.sub(_mask_header, text)
    text = _URL_PASSWORD.sub(rf"\1{MASK}@", text)
    text = _QUERY_VALUE.sub(_mask_query_value, text)
    return _mask_printed_data(text)


def _mask_header(header: re.Match[str]) -> str:
    return f"{header['start']}{MASK}" if is_secret(header["name"]) else header[0]


def _mask_query_value(parameter: re.Match[str]) -> str:
    name = parameter["name"]
    is_hidden = is_secret(name) or _SECRET_PARAMETER.fullmatch(name)
    return f"{parameter['start']}{MASK}" if is_hidden else parameter[0]


def _mask_printed_data(text: str) -> str:
    """Mask JSON or a Python dict that was printed into text, as tool results often are."""
    kept = []
    position = 0
    while key := _QUOTED_KEY.search(text, position):
        kept.append(text[position : key.end()])
        position = key.end()
        if is_secret(key[1]):
            kept.append(f'"{MASK}"')
            # A value with no plain end, such as a nested object, takes the rest with it.
            value = _SCALAR.match(text, position)
            position = value.end() if value else len(text)
    return "".join(kept) + text[position:] if kept else text


def masked_values(value: Any, shown: Any) -> Iterator[str]:
    """Whatever is in `value`, and masked in `shown`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from masked_values(item, shown.get(key) if isinstance(shown, dict) else shown)
    elif isinstance(value, list):
        counterparts = shown if isinstance(shown, list) else [shown] * len(value)
        for item, counterpart in zip(value, counterparts, strict=False):
            yield from masked_values(item, counterpart)
    elif shown == MASK and str(value):
        yield str(value)


def without(secrets: Iterable[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def unmask(edited: Any, original: Any) -> Any:
    """Put the original back wherever an edit echoes it as a browser had it.

    A mask stays where there is doubt what it stood for.
    """
    if edited == MASK:
        return original
    if type(edited) is int and type(original) is float and edited == original:
        return original  # JavaScript writes 1.0 as 1.
    if isinstance(edited, dict) and isinstance(original, dict):
        return {key: unmask(value, original.get(key, value)) for key, value in edited.items()}
    if isinstance(edited, list) and isinstance(original, list):
        return _unmask_items(edited, original)
    return edited


def _unmask_items(edited: list[Any], original: list[Any]) -> list[Any]:
    """Items may have moved, and one item's secret must not land in another."""
    if len(edited) == len(original):
        in_place = list(map(unmask, edited, original, strict=True))
        if sum(map(operator.ne, in_place, original, strict=True)) <= 1 or MASK not in str(edited):
            return in_place

    def found(item: Any) -> Any:
        matches = [was for was in original if unmask(item, was) == was]
        return matches[0] if matches and matches.count(matches[0]) == len(matches) else item

    return [found(item) if MASK in str(item) else item for item in edited]
