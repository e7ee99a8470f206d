"""Random Pydantic models, with values that are easy to alter on the way."""

import datetime as dt
import enum
from decimal import Decimal
from typing import Literal
from uuid import UUID

from pydantic import create_model

LONG_ID = 1234567890123456789

Size = enum.Enum("Size", {"small": "s", "large": "l"})
SCALARS = [
    (str, ["", " a ", "1", "a\r\nb\n", "<b>是</b>", "null"]),
    (int, [0, -7, LONG_ID, -(2**63)]),
    (float, [0.1, 1.0, 1e-9, 1e22]),
    (bool, [True, False]),
    (int | str, [7, "7", "007"]),
    (bool | int | str, [True, 1, "1"]),
    (Decimal, [Decimal("1.50"), Decimal("0.12345678901234567890123")]),
    (Size, list(Size)),
    (Literal[1, "1", None], [1, "1", None]),
    (UUID, [UUID(int=5)]),
    (dt.date, [dt.date(2030, 1, 2)]),
    (dt.time, [dt.time(9, 30), dt.time(9, 30, 1, 5)]),
    (dt.datetime, [dt.datetime(2030, 1, 2, 3, 4, 5, 6, zone) for zone in (None, dt.UTC)]),
    (dt.timedelta, [dt.timedelta(days=400, seconds=1.5)]),
]


def draw_type(rng, depth):
    """A type, and a function that draws one of its values."""
    shape = (
        rng.choice(["scalar", "optional", "list", "dict", "tuple", "model"]) if depth else "scalar"
    )
    if shape == "scalar":
        kind, values = rng.choice(SCALARS)
        return kind, lambda: rng.choice(values)
    if shape == "model":
        return draw_model(rng, depth - 1)
    kind, draw = draw_type(rng, depth - 1)
    return {
        "optional": (kind | None, lambda: rng.choice([None, draw()])),
        "list": (list[kind], lambda: [draw() for _ in range(rng.randrange(3))]),
        "dict": (
            dict[str, kind],
            lambda: {key: draw() for key in rng.sample(["", "a b", "2"], rng.randrange(3))},
        ),
        "tuple": (tuple[kind, int], lambda: (draw(), 1)),
    }[shape]


def draw_model(rng, depth):
    drawn = {f"field{n}": draw_type(rng, depth) for n in range(rng.randint(1, 5))}
    fields = {name: (kind, draw()) for name, (kind, draw) in drawn.items()}
    model = create_model(f"Model{rng.getrandbits(32)}", **fields)
    return model, lambda: model(**{name: draw() for name, (_, draw) in drawn.items()})
