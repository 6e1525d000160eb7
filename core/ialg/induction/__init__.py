"""The study of induction heads, on repeated random tokens and on text."""

from ialg.tasks import add_task

add_task("induction", "ialg.induction.task:Induction")
