"""A patch of `victim.load` concerns the modules that use it, and not those that use another `load`."""

import pytest

USES = {
    "another module's": ("import json, victim\nVALUE = json.load.__name__", False),
    "a submodule's": ("import victim.part\nVALUE = victim.part.load()", False),
    "imported from another": ("import victim\nfrom json import load\nVALUE = load.__name__", False),
    "its own": ("import victim\ndef load(): return 3\nVALUE = load()", False),
    "both": ("import json, victim\nVALUE = json.load.__name__, victim.load()", True),
    "under an alias": ("import victim as json\nVALUE = json.load()", True),
    "imported by name": ("import json\nfrom victim import load\nVALUE = json.load.__name__, load()", True),
    "by a star": ("import json\nfrom victim import *\nVALUE = json.load.__name__, load()", True),
    "under a name that is rebound": ("import victim\njson = victim\nVALUE = json.load()\nimport json", True),
    "under a name that is imported twice": ("import victim as json\nVALUE = json.load()\nimport json", True),
    "as an argument": ("import json, victim\nVALUE = (lambda json: victim and json.load())(victim)", True),
}


@pytest.mark.parametrize("use", USES)
def test_a_module_is_late_only_if_it_may_use_what_was_patched(lab, use):
    source, is_late = USES[use]
    lab.install("victim/__init__.py", "def load(): return 1")
    lab.install("victim/part.py", "def load(): return 4")
    lab.install("user.py", source)
    lab.check("import victim\nvictim.load = lambda: 2\nimport user\nprint(user.VALUE)")
    assert ("user" not in lab.prepared()[0]["imports"]) == is_late
