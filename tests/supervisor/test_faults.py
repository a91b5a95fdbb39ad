import sys
import time
from types import SimpleNamespace

from axl.supervisor import faults


def test_a_fault_is_blamed_on_an_upgrade_only_once_a_loaded_file_is_changed_or_gone(tmp_path, monkeypatch):
    # Files' times come from a coarser clock.
    monkeypatch.setattr(faults, "_LOADED_AT", time.time_ns() - 10**9)
    assert "See daemon.log" in faults.describe(ImportError())
    file = tmp_path / "module.py"
    monkeypatch.setitem(sys.modules, "axl.module", SimpleNamespace(__file__=str(file)))
    assert "`axl daemon restart`" in faults.describe(ImportError())
    file.touch()
    assert "`axl daemon restart`" in faults.describe(ImportError())
