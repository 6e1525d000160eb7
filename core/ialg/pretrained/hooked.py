"""A converted model as a Python caller gets it, reading text with its own tokenizer."""

from typing import Any

from torch import Tensor

from ialg.model.hooked import HookedModel, Tokens
from ialg.pretrained.language import Language


class HookedLanguageModel(HookedModel):
    task: Language

    @property
    def tokenizer(self) -> Any:
        return self.task.tokenizer.original

    def to_tokens(self, tokens: Tokens, prepend_bos: bool | None = None, **ignored: Any) -> Tensor:
        """[batch, position]. Text follows the start token, as in every experiment."""

        def read(row: Any) -> Any:
            if not isinstance(row, str):
                return row
            if prepend_bos is False:
                return self.task.tokenizer.whole(row)
            return self.task.read_prompts([row], [])[0][0].tokens

        rows = [read(row) for row in tokens] if isinstance(tokens, list | tuple) else read(tokens)
        ids = super().to_tokens(rows)
        self.task.check_length(ids.shape[1])
        return ids

    def to_str_tokens(self, tokens: Tokens, **options: Any) -> list[str]:
        return super().to_str_tokens(self.to_tokens(tokens, **options))

    def to_string(self, tokens: Tokens) -> str:
        ids = self.to_tokens(tokens).flatten().tolist()
        if len(ids) == 1:  # SentencePiece would drop its space
            return self.to_str_tokens(ids)[0]
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False))
