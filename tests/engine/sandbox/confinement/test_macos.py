"""The Seatbelt profile as text. Only the sandbox's own start-up test, on a Mac, can try it."""

import re

from evogrove.engine.sandbox.access import Access
from evogrove.engine.sandbox.confinement.macos import profile


def test_each_path_gets_its_rights_as_a_parameter_and_only_scratch_is_written():
    odd = '/data/a "quoted" (name)\n'
    text, parameters = profile(Access(("/lib",), ("/packages",), (odd,), "/scratch", False))
    assert "quoted" not in text
    rights = {
        parameters[name]: operations.split()
        for operations, name in re.findall(r'^\(allow ([^(]+).*\(param "(\w+)"\)', text, re.M)
    }
    assert rights[odd] == ["file-read*"] and rights["/packages"] == ["file-read-data"]
    assert [path for path in rights if "file-write*" in rights[path]] == ["/scratch"]
    assert [path for path in rights if "process-exec" in rights[path]] == ["/lib", "/scratch"]
    assert text.count("(") == text.count(")")
    assert text.split()[:4] == ["(version", "1)", "(deny", "default)"]
    assert not re.search(r"\(allow (network|mach|ipc)", text)
