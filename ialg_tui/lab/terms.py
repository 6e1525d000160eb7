"""What each tracked measure is, in a line."""

from ialg.probes.repeats import SETS

MEASURES = {
    "train_loss": "The loss on the training batches, which changes with the training data.",
    "loss": "The loss on every token of fixed sequences, in nats. A Trainer logs its batches'.",
    "answer_loss": "The loss on the answers alone, or without facts on the second half.",
    "structure": "Accuracy on the tokens = and , which need no algebra.",
    "closure": "The probability on the query's group at the =, which any skill raises.",
    "closure_strict": "The paper's closure: after a left operand, its group's symbols all lead.",
    "closure_loose": "After a left operand, the share of the leading symbols that are its group's.",
    "promotion": "The probability on the two operands, where one is the identity.",
    "copy": "Accuracy where the query ab= is among the facts.",
    "commute": "Accuracy where ba= is among the facts, and ab= is not.",
    "identity": "Accuracy where a fact shows that one operand changes nothing.",
    "cancel": "Accuracy where the facts rule out every answer but one.",
    "associate": "Accuracy where three facts compose to the query.",
    "holdout": "Accuracy where there is nothing to copy: neither ab= nor ba=.",
    "icl_score": "The loss on late tokens less that on early ones. Lower is better.",
    "prefix_matching": "The best head's attention on what followed this token before.",
    "previous_token": "The best head's attention on the token before.",
    **{name: f"Accuracy on {about}." for name, about in SETS.items()},
}
