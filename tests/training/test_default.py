from ialg.training.loop import train
from ialg.training.recipes import make_config


def test_the_default_preset_has_all_four_skills_within_its_steps(tmp_path):
    lowest = [0.0]

    def watch(update):
        if "copy" in update.row:
            lowest.append(min(update.row[s] for s in ("copy", "commute", "identity", "cancel")))

    config = make_config(settings=["machine.device=cpu", "tracking.sequences=32"])
    train(config, tmp_path, watch=watch, interrupted=lambda: lowest[-1] >= 0.9)
    assert lowest[1] < 0.3 and lowest[-1] >= 0.9
