"""Works on a program's text: it applies `edits`, checks `markers` and takes a `fingerprint`."""
