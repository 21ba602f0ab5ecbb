"""Reads YAML (`yaml_text`), run `options` and code `fences`, and words counts (`wording`)."""
