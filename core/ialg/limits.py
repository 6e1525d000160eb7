"""Sizes past which input is refused. Each is well above what the papers use."""

FACTS = 2_000
SEQUENCES = 1_000_000
TOKENS = 200_000_000  # in one set of sequences
CONTEXT = 5 * FACTS
PARAMETERS = 1_000_000_000
PRETRAINED_PARAMETERS = 3_000_000_000  # it is loaded in float32
TYPED_TOKENS = 2_048  # in a sequence whose attention is shown
STEPS = 100_000_000
BATCH_TOKENS = 4_000_000
FILE_BYTES = 256 * 2**20  # sequences, or text to train on
SMALL_FILE_BYTES = 2**20  # configs and Cayley tables
METRICS_BYTES = 4 * 2**30
EDGES = 2_000_000  # in a model whose circuits are looked for. GPT-2 has 32,491
CIRCUIT_TOKENS = 2_048  # in a prompt whose circuit is looked for
DRAWN_EDGES = 100  # in a diagram. Its table has the rest
ACTIVATION_BYTES = 16 * 2**30  # that wait on disk for linear probes
