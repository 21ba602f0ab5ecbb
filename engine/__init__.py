"""This package runs the searches. Nothing here knows of MCP, LLMs or terminals."""
