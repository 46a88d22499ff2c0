from functools import partial

import pytest

import v1circuits as vc


@pytest.fixture(params=["brian2", "fast"])
def each_stepper(request, monkeypatch):
    """Runs a test's `vc.simulate` by collocation in Brian2, and by explicit steps."""
    monkeypatch.setattr(vc, "simulate", partial(vc.simulate, backend=request.param, steady=False))
