"""Models whose induction heads are known, and Hugging Face folders that need no download."""

import msgspec
import tomli_w
import torch

from ialg.config import RunConfig, Stage
from ialg.induction.words import LONG_WORDS, WORD_TASKS
from ialg.model.config import ModelConfig
from ialg.model.init import initialise
from ialg.runs.folder import Manifest, open_run
from ialg.runs.weights import write_tensors

LENGTH, TOKENS = 24, 63
PLANTED = ModelConfig(
    layers=2, heads=3, width=240, mlp_width=0, vocabulary=TOKENS, positions="learned", context=24
)


def planted_induction(route="K"):
    """Head 1.1 is an induction head. By K, 0.2 gives its keys the previous token. By Q, 0.2 gives
    its queries the place of the token's first occurrence, which is pointer arithmetic.

    The other heads write noise where nothing reads it.
    """
    module = initialise(PLANTED, 0, all_random=True).requires_grad_(False)
    position, fetched, answer, unread = 63, 87, 150, 213  # in the residual, after the token
    width, tokens, places = PLANTED.width, torch.arange(TOKENS), torch.arange(LENGTH)
    module.embed.weight.copy_(torch.eye(TOKENS, width))
    module.pos_embed.weight.zero_()[places, position + places] = 1
    module.unembed.weight.zero_()[tokens[:-1], answer + tokens[:-1]] = 1
    for block in module.blocks:
        block.attn.out.weight[:unread] = 0
        block.attn.out.weight *= 0.05

    def head(layer, index):
        attn = module.blocks[layer].attn
        q, k, v = attn.qkv.weight.view(3, 3, -1, width)[:, index].zero_()
        return q, k, v, attn.out.weight.view(width, 3, -1)[:, index].zero_()

    q, k, v, out = head(0, 2)
    if route == "K":
        q[places[:-1], position + places[1:]] = k[places, position + places] = 1.5
        v[tokens, tokens], out[fetched + tokens, tokens] = 1, 0.1
    else:
        q[tokens, tokens] = k[tokens, tokens] = 3
        q[TOKENS, position:fetched], k[TOKENS, position:fetched] = 1, -0.2 * places
        v[places, position + places], out[fetched + places, places] = 1, 0.1
    q, k, v, out = head(1, 1)
    if route == "K":
        q[tokens, tokens] = k[tokens, fetched + tokens] = 1.5
    else:
        q[places[1:], fetched + places[:-1]] = k[places, position + places] = 1.5
    q[TOKENS, position:fetched] = k[TOKENS, TOKENS - 1] = 1  # with no match, rest on the start
    v[tokens, tokens], out[answer + tokens, tokens] = 1, 0.15
    return module


def write_run(path, *modules):
    """An induction run whose steps 0, 10 and so on hold these weights."""
    config = RunConfig(
        steps=10,
        model=modules[0].config,
        task={"name": "induction", "length": LENGTH},
        stages=(Stage(lengths=(LENGTH,)),),
    )
    (path / "steps").mkdir(parents=True)
    (path / "run.toml").write_text(tomli_w.dumps(msgspec.to_builtins(Manifest(config=config))))
    run = open_run(path)
    for i, module in enumerate(modules):
        write_tensors(run.checkpoint(10 * i), module.state_dict())
    return run


def planted_run(path, route="K"):
    return write_run(path, initialise(PLANTED, 0, all_random=True), planted_induction(route))


def word_tokenizer():
    """Byte-level, as GPT-2's is, with one token for each word of the word tasks in either case."""
    words = [f" {word}" for pairs in WORD_TASKS.values() for pair in pairs for word in pair]
    return _tokenizer(words + [word.title() for word in words[:40]], 2000)


def long_word_tokenizer():
    """Each long word is a few tokens."""
    return _tokenizer([f" {word} {word.title()}" for word in LONG_WORDS], 600)


def _tokenizer(words, size):
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(words, size, 1, show_progress=False, special_tokens=["<end>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=trained._tokenizer, bos_token="<end>", eos_token="<end>"
    )


def write_pretrained(path, kind="gpt2", **changes):
    """A folder with a random model of 3 layers of 2 heads, in which every weight matters."""
    from transformers import AutoConfig, AutoModelForCausalLM

    tokenizer = word_tokenizer()
    sizes = {
        "vocab_size": len(tokenizer),
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "hidden_size": 16,
        "max_position_embeddings": 64,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    sizes |= {} if kind == "gpt2" else {"intermediate_size": 32}
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        module = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **sizes | changes))
        for weight in module.parameters():
            weight += 0.3 * torch.randn(weight.shape)
    module.save_pretrained(path)
    tokenizer.save_pretrained(path)
    return str(path)
