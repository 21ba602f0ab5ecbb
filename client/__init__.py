"""This package drives a search through MCP.

`session` is a typed client for scripts, `llm` calls language models, and `unattended` joins the two
into the loop behind `evogrove run`.
"""
