"""Moved to ``turnlab.live.prompts``."""

from turnlab.live.prompts import PROMPT_RULES, prompt_of

__all__ = ["PROMPT_RULES", "prompt_of"]
