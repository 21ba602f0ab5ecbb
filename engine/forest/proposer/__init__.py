"""Proposes forest mutations with no LLM."""
