"""A hunk is coloured without the rest of its file."""

import pytest

from axl.clients.shared.wording.changes import highlighted
from axl.protocol.review import Hunk


@pytest.mark.parametrize(
    ("context", "is_code"),
    [
        (["        'st'", "", '    """'], True),
        (['    The end of a docstring."""'], True),
        (["def f():", '    """A whole one."""'], True),
        (["def f():", '    """'], False),
        (["def f():", '    """It goes on.'], False),
        (['TEXT = f"""'], False),
        (["# A licence.", '"""'], False),
        (['"""'], False),
    ],
)
def test_triple_quotes_may_end_a_string_that_began_above_the_hunk(context, is_code):
    lines = (*(f" {line}" for line in context), "+    return total")
    rows = highlighted(Hunk(old_start=9, new_start=9, lines=lines, agents=()), "cart.py")
    assert ["".join(text for _, text in row) for row in rows] == [line[1:] for line in lines]
    assert (("keyword", "return") in rows[-1]) == is_code
