"""A text detector: an open language model's probability that the caller's words stop here."""

from pathlib import Path
from typing import Any

from turnlab._base.errors import TurnlabError
from turnlab.audio.vad import require_pinned
from turnlab.detectors.models.weights import extra, from_hub, in_folder, once, torch_threads, version_on
from turnlab.detectors.protocol import Facts, Heard

HUB_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
HUB_REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
SHA256 = "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c"
#: The last words of the message before, and of the caller's turn, that the model reads.
_WORDS_BEFORE, _WORDS_OF_TURN = 10, 16
_MOST_TOKENS = 96
_OPEN, _CLOSE = "<|im_start|>", "<|im_end|>"


class Text:
    """SmolLM2-135M-Instruct's probability that the next token ends the sentence or the message.

    It reads the words that had arrived, in lower case without punctuation, and abstains while the
    caller's turn has none. The model was not trained for this: the score ranks and is not calibrated.
    """

    needs_words = True

    def __init__(self, *, weights: str | Path | None = None, device: str = "cpu", threads: int = 1) -> None:
        self.weights, self.device, self.threads = weights, device, threads
        self.facts = Facts(
            name="text",
            version=version_on(f"SmolLM2-135M-Instruct {SHA256}, prompt 1", device, threads),
            channels="none",
            signals={"end_of_turn": "derived"},
            execution="offline",
            languages="English",
            licence="Apache-2.0",
            thread_safe=True,
        )

    def load(self) -> tuple[Any, Any]:
        return _model(self.weights, self.device)

    def query(self, heard: Heard) -> float | None:
        import torch

        if not heard.turn_words():
            return None
        tokenizer, model = self.load()
        stops = [tokenizer.token_to_id(_CLOSE), *(tokenizer.encode(mark).ids[0] for mark in ".?!\n")]
        with torch_threads(self.threads):
            tokens = torch.tensor([prompt(tokenizer, heard.messages())], device=self.device)
            logits = model(tokens, use_cache=False, logits_to_keep=1).logits[0, -1]
            return float(logits.softmax(-1)[stops].sum())


def prompt(tokenizer: Any, messages: list[dict[str, str]]) -> list[int]:
    """The last two messages in the model's chat format, with the last one left open."""
    tokens: list[int] = []
    for message in messages[-2:]:
        kept = _WORDS_OF_TURN if message is messages[-1] else _WORDS_BEFORE
        if tokens:
            tokens += [tokenizer.token_to_id(_CLOSE), *tokenizer.encode("\n").ids]
        words = " ".join(message["content"].split()[-kept:])
        tokens += [tokenizer.token_to_id(_OPEN), *tokenizer.encode(f"{message['role']}\n{words}").ids]
    return tokens[-_MOST_TOKENS:]


@once
def _model(folder: str | Path | None, device: str) -> tuple[Any, Any]:
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise TurnlabError("torch cannot use 'cuda' here. It takes a CUDA build of torch and a GPU.")
    transformers, tokenizers = extra("transformers", "text"), extra("tokenizers", "text")
    if weights := in_folder("model.safetensors", folder):
        words, _ = (in_folder(name, weights.parent) for name in ("tokenizer.json", "config.json"))
    else:
        names = ("model.safetensors", "tokenizer.json", "config.json")
        weights, words, _ = (from_hub(HUB_REPOSITORY, name, HUB_REVISION) for name in names)
    tokenizer = tokenizers.Tokenizer.from_file(str(words))
    tokenizer.encode_special_tokens = True  # What a caller says is never a control token.
    transformers.utils.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(require_pinned(weights, SHA256).parent)
    return tokenizer, model.to(device, torch.float32).eval()
