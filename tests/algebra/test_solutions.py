import json

import msgspec

from ialg.algebra.solutions import solve
from ialg.algebra.text import parse

TEXT = "xy=z,yx=z,xy=z\npq=p,rq=?\n\n12=3,12=4\n"


def test_results_list_every_solver_in_line_order_and_null_without_an_answer():
    results = json.loads(msgspec.json.encode(solve(parse(TEXT))))["results"]
    assert [one["solved_by"] for one in results] == [["copy", "commute"], None, []]
    assert [one["line"] for one in results] == [1, 2, 4]
    assert results[1]["candidates"]["identity"] == ["r"]


def test_the_view_speaks_in_the_users_symbols():
    listing, shares = solve(parse(TEXT)).view().panels
    assert listing.rows[0] == (1, "xy=z", "z", "z", "-", "xy", "-", "copy, commute")
    assert [row[-1] for row in listing.rows[1:]] == ["?", "none"]
    assert shares.rows[-1] == ("any", 1, 0.5)
