"""The claims of In-Context Algebra (Todd, Brinkmann, Gandikota and Bau, 2025).

Each rule comes from the paper alone. A share that it gives is matched within 0.10, and where it
says "near-perfect" the bar is 0.90. A rule is never moved to make a row hold.
"""

from ialg.algebra.claims import accuracy, cancelling, copying, identity, phases

CLAIMS = (*accuracy.CLAIMS, *copying.CLAIMS, *identity.CLAIMS, *cancelling.CLAIMS, *phases.CLAIMS)
