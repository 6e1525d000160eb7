import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ialg.algebra.description import describe
from ialg.algebra.sampler import draw
from ialg.algebra.structures import inline, structure
from ialg.errors import InputError

TABLE = "table:021/110/200"  # not commutative, so a transposed reading would show


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "mine.CSV"

    def save(text):
        path.write_bytes(text.encode())
        return str(path)

    return save


@pytest.mark.parametrize(
    "text",
    [
        "0,2,1\n1,1,0\n2,0,0\n",
        "1 3 2\n2  2 1\n3 1 1",
        "a,c,b\nb,b,a\nc,a,a",
        "1.0,3.0,2.0\n2,2,1\n3E+00,1,1",
        ",p,q,r\np,p,r,q\nq,q,q,p\nr,r,p,p",
        "op,p,q,r\nr,r,p,p\np,p,r,q\nq,q,q,p",
        "p,q,r\np,p,r,q\nq,q,q,p\nr,r,p,p",
        "p,q,r\np,r,q\nq,q,p\nr,p,p",
        "p,p,r,q\nq,q,q,p\nr,r,p,p",
        "*\t00\t01\t1\n00\t00\t1\t01\n01\t01\t01\t00\n1\t1\t00\t00",
        "\ufeffsep=;\r\nMine;;\r\n;;;;\r\n;*;p;q;r\r\n;p;p;r;q\r\n;q; q;q;p\r\n;r;r;p;p\r\nEnd",
        '# a, p, q\n,"(0,1)",q,r\n"(0,1)","(0,1)",r,q\nq,q,q,"(0,1)"\nr,r,"(0,1)","(0,1)"',
    ],
)
def test_the_way_a_table_is_saved_changes_nothing(saved, text):
    assert inline(saved(text)) == TABLE


@pytest.mark.parametrize("text", ["e,a,b\na,b,e\nb,e,a", "1,3,5,7\n3,1,7,5\n5,7,1,3\n7,5,3,1"])
def test_a_group_without_headers_may_start_with_its_identitys_row(saved, text):
    assert describe(saved(text)).kind == "group"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "empty"),
        ("0,1,2,3\n1,2,3,0", "2 by 4 cells"),
        (",p,q\np,p,q\nq,q,z", "line 3 holds 'z'"),
        (",p,q\np,p,\nq,q,p", "line 2 lacks a product"),
        (",p,p\np,p,p\np,p,p", "a label of its own"),
        (",p,q\np,p,q\nz,q,p", "a column for 'q', but no row"),
        ("0,1,2\n1,1,2\n2,2,2", "'0' could be an element or a heading"),
        ("0,2,1\n2,1,0\n1,0,2", "does not say which element"),
        ("1,2,4,3\n2,4,3,1\n4,3,1,2\n3,1,2,4", "does not say which element"),
        ("q,p\nq,p", "does not say which element"),
        pytest.param(("0," * 40 + "\n") * 40, "at most 16 elements", id="large"),
    ],
)
def test_a_faulty_or_ambiguous_table_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        structure(saved(text))


def test_a_file_and_its_inline_form_give_the_same_sequences_and_edits_are_seen(saved):
    for text, name in (("0,2,1\n1,1,0\n2,0,0", TABLE), ("0,1\n1,0", "table:01/10")):
        from_file = draw("train", 5, 10, 0, structures=[saved(text), "C3"]).facts
        assert np.array_equal(from_file, draw("train", 5, 10, 0, structures=["C3", name]).facts)


@settings(max_examples=200)
@given(
    st.lists(st.lists(st.sampled_from([*"0112ab*", "", '"', " ", "\0"]), max_size=4), max_size=4)
)
def test_any_file_is_refused_or_gives_a_closed_table(saved, rows):
    try:
        found = structure(saved("\n".join(map(",".join, rows))))
    except InputError:
        return
    assert found.table.shape == (len(found.labels),) * 2
    assert set(found.table.flat) <= set(range(found.order))
