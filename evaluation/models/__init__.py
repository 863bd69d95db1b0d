"""Asking a model, over the OpenAI chat protocol or Anthropic's."""
