"""The in-context algebra task: structures, sequences and the algorithms that solve them."""

from ialg.tasks import add_task

add_task("algebra", "ialg.algebra.task:Algebra")
