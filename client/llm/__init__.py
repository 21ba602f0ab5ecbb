"""This package calls language models.

`providers` resolves names, endpoints and keys, `models` sends requests and retries them, and
`prompts` renders the prompt templates.
"""
