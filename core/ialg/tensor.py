"""`Tensor`, for the annotations of modules that import torch lazily.

Help and the app read a topic's options, and must not wait the seconds that torch takes to load. A
dataclass looks up the types of its fields, which would resolve a lazy import, but not an alias.
"""

lazy import torch

type Tensor = torch.Tensor
