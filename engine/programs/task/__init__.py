"""Reads a task's folder. `definition.ProgramTask` is the result, and `taskfile` reads task.yaml."""
