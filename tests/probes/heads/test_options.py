"""Each option of each score changes what is measured, or is refused."""

import numpy as np
import pytest

from ialg import InputError, measure
from ialg.probes.heads import Heads, head_scores, unused_options

FACTS = "ab=c,de=f,ca=d,ab=c\nde=a,bb=c,de=a\nfa=b,cd=e,ee=b,cd=e\n"
CHANGES = {
    "dist": "identity",
    "pairs": "commute",
    "pure": True,
    "joint": 2,
    "into": ["1.0", "1.1"],
    "n": 5,
    "facts": 9,
    "seed": 1,
    "ablate": ["0.0"],
    "keep": ["embed->0.0.v", "0.0->logits"],
    "mode": "zero",
}


def outcome(run, **options):
    found = measure("heads", run, **options)
    assert np.isfinite(found.scores).all(1).any()
    return np.nan_to_num(found.scores).round(7).tolist(), found.joint, found.measured_on.sequences


@pytest.mark.parametrize("score", head_scores("algebra"))
def test_an_option_changes_a_score_or_is_refused(tiny_run, tmp_path, score):
    (file := tmp_path / "mine.txt").write_text(FACTS)
    np.save(tmp_path / "v.npy", np.linspace(-1, 1, tiny_run.config.model.width))
    changes = CHANGES | {"file": str(file), "steer": [f"resid.0={tmp_path / 'v.npy'}"]}
    assert {*changes, "score", "patch"} == set(Heads.__struct_fields__)
    unused = unused_options("algebra", {"score": score})
    small = {"score": score} | {k: v for k, v in (("n", 4), ("facts", 8)) if k not in unused}
    usual = outcome(tiny_run, **small)
    for option, value in changes.items():
        asked = ({"score": score} if option == "file" else small) | {option: value}
        try:
            found = outcome(tiny_run, **asked)
        except InputError as error:
            assert f"-{option} " in str(error)
            assert option in unused or option in ("pure", "seed")  # they need more to go with them
        else:
            assert option not in unused and found != usual, option
            if option in ("ablate", "keep", "steer", "dist", "file") and score != "ablation":
                assert found[0] != usual[0], option


def test_paths_are_patched_on_the_set_that_is_named(planted):
    def into_keys(dist):
        wiring = measure("head-paths", planted, into=["1.1"], dist=dist, n=16, facts=4)
        assert f"16 {dist} sequences" in wiring.measured_on.sequences
        return wiring.together("1.1", "K")

    assert into_keys("copy").attention_lost.low > 0.4
    assert into_keys("commute").attention_lost.n == 0  # there is no fact to copy
    assert into_keys("commute").loss.n == 16


def test_a_files_sequences_of_any_lengths_are_scored_one_by_one(keyed, tmp_path):
    texts = ["xyzxy", "abcdabc", "qrs"]
    (file := tmp_path / "mine.txt").write_text("".join(f"{text} w\n" for text in texts))
    found = measure("heads", keyed, score="prefix-matching", file=str(file))
    each = [measure("attention", keyed, text=t).scores["prefix-matching"] for t in texts[:2]]
    assert np.allclose(found.scores, np.mean(each, 0), atol=1e-6) and found.n == 2
    assert "In 1 of the sequences no token repeats" in found.notes[0]
    file.write_text("qrs w\n")
    with pytest.raises(InputError, match="tokens that repeat"):
        measure("heads", keyed, score="copying", file=str(file))


def test_the_circuit_is_found_on_a_users_pairs(keyed, tmp_path):
    rows = ["base,source,answer,source_answer", "wxyzx,xzywx,y,z", "abcdeb,bdcaeb,c,d"]
    (file := tmp_path / "pairs.csv").write_text("\n".join(rows))
    wiring = measure("head-paths", keyed, pairs=str(file))
    edge = wiring.into("1.1")[0]
    assert wiring.receivers == ("1.1",) and (edge.sender, edge.route) == ("0.2", "K")
    assert edge.attention_lost.value > 0.8 and edge.loss.n == 2
    with pytest.raises(InputError, match="--receivers"):
        measure("head-paths", keyed, into=["1.1"], receivers=1)
