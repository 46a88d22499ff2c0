"""Nothing passes without an oracle, and a declaration outlives edits, names and files."""

import json
import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import v1circuits as vc
from v1circuits.analysis.cli import main
from v1circuits.analysis.verification import algebra, verify
from v1circuits.analysis.verification.miniature import miniature
from v1circuits.core.records import Record
from v1circuits.geometry import FilterBank, OneToOne, ScaledFilters, Window
from v1circuits.learning import ImprintPrototypes, LearnPathways, LearnScales, Pathway, fit
from v1circuits.models.multipath import multipath
from v1circuits.models.undeclared import declare_by_name

STORED = Path(__file__).parents[2] / "stored"
LLR = vc.cell("llr", filters=None)


def check(circuit, *expect, **options):
    return verify(circuit, *expect, backend="fast", **options)


def status(*arguments):
    return CliRunner().invoke(main, ["verify", "--backend", "fast", *map(str, arguments)]).exit_code


def extended(circuit):
    wiring = vc.Wiring("mine", circuit)
    wiring.add("more", "x**2", x=vc.excite(circuit.outputs[0]))
    return wiring.circuit()


@pytest.mark.parametrize("name", ["magnitude", "llr", "null_pool", "target_constant"])
def test_a_name_replaced_throughout_a_file_changes_no_verdict(name, tmp_path):
    for circuit, wanted in [(LLR, 0), (LLR.cut("null_pool->llr"), 1)]:
        vc.save_wiring(circuit, path := tmp_path / "cell.json")
        path.write_text(path.read_text().replace(name, "renamed"))
        assert status(path) == wanted


def test_every_population_may_be_renamed_without_its_declaration():
    def renamed(circuit):
        new = {p.name: f"layer{k}" for k, p in enumerate(circuit.populations)}
        return circuit.replace(
            populations=[p.replace(name=new[p.name]) for p in circuit.populations],
            projections=[
                p.replace(source=new.get(p.source, p.source), target=new[p.target])
                for p in circuit.projections
            ],
            outputs=(),
        )

    assert check(renamed(vc.cell("enll"))).passed
    assert check(renamed(vc.cell("enll").cut("image->filter"))).first_departure == "layer0"


def test_a_shipped_name_claims_nothing():
    wiring = vc.Wiring("llr", vc.Input("x", "signal"))
    for name in ("magnitude", "pool", "nll"):
        wiring.add(name, "x", x=vc.excite("x"))
    assert list(check(wiring.circuit()).unverified) == ["magnitude", "pool", "nll"]


def test_declarations_outlive_edits_and_learning():
    images = np.random.default_rng(0).random((3, 20, 20)) * [[[1]], [[0.5]], [[0.1]]]
    stated = vc.cell("mi").declare("llr", "llr", "filter", alpha_target=0.04, alpha_null=0.01)
    learned = fit(stated.replace(learning=LearnScales()), images, ["a", "b", "c"])
    for circuit in (learned, learned.tuned_to("b"), learned.up_to("off"), learned.up_to("llr")):
        assert check(pickle.loads(pickle.dumps(circuit))).passed
    assert check(extended(learned.lesion("on"))).first_departure == "on"


def test_a_population_with_no_oracle_denies_a_pass(tmp_path):
    vc.save_wiring(extended(LLR), path := tmp_path / "more.json")
    assert status(path, "--json", tmp_path / "checks.json") == 3
    written = json.loads((tmp_path / "checks.json").read_text())
    assert (written["version"], written["verdict"], written["passed"]) == (3, "unverified", False)
    assert list(written["unverified"]) == ["more"]
    assert status(path, "--expect", "llr=llr") == 3
    assert check(extended(LLR).declare("more", "square", "llr")).passed


@pytest.mark.parametrize(
    "declaration", [("sqare", "llr"), ("square",), ("square", "more"), ("llr", "magnitude")]
)
def test_a_declaration_that_cannot_be_checked_is_unverified(declaration):
    result = check(extended(LLR).declare("more", *declaration))
    assert (result.verdict, list(result.unverified)) == ("unverified", ["more"])


def test_what_expect_does_not_reach_is_unverified():
    bare = extended(LLR).replace(
        populations=[p.replace(computes=None) for p in extended(LLR).populations]
    )
    result = check(bare, {"magnitude": "magnitude"})
    assert result.verdict == "unverified" and "more" in result.unverified
    assert "Checked through what they drive: on, off" in repr(result)
    assert check(bare, {"more": None}).verdict == "unverified"


@pytest.mark.parametrize(("formula", "verdict"), [("abs(x)", "passed"), ("step(x)", "unverified")])
def test_a_step_counts_as_checked_only_if_an_error_in_it_would_show(formula, verdict):
    wiring = vc.Wiring("mine", vc.Input("x", "signal"))
    wiring.add("inner", "x - 1e-9", x=vc.excite("x"))
    wiring.add("out", formula, x=vc.excite("inner"))
    oracle = {"abs(x)": lambda x: np.abs(x - 1e-9), "step(x)": lambda x: 1.0 * (x >= 1e-9)}
    assert check(wiring.circuit(), {"out": oracle[formula]}).verdict == verdict


def test_a_users_own_statistics_are_kept_in_a_file(tmp_path):
    wiring = vc.Wiring("mine", LLR)
    wiring.add("own", "abs(x) / b + log(2 * b)", x=vc.excite("x"), b=0.2)
    wiring.declare("own", "nll", beta=1, alpha=0.2)
    vc.save_wiring(wiring.circuit(), tmp_path / "mine.json")
    loaded = vc.load_wiring(tmp_path / "mine.json")
    assert check(loaded).passed
    assert check(loaded.with_parameters("own", b=0.3)).first_departure == "own"


def test_a_file_of_version_1_verifies_and_a_renamed_one_does_not_pass(tmp_path):
    assert status(STORED / "llr-v1.json") == 0
    text = (STORED / "llr-v1.json").read_text().replace("magnitude", "rectified")
    (tmp_path / "renamed.json").write_text(text)
    assert status(tmp_path / "renamed.json") == 3


def test_the_sample_of_a_trained_model_holds_its_unsound_numbers():
    images = np.random.default_rng(0).random((6, 30, 30))
    rules = LearnScales(), ImprintPrototypes("complex", 30, (2,))
    trained = fit(vc.cell("ellr").replace(learning=rules), images, list("abcdef"))
    assert check(trained).passed
    for name, parameter, place, value in [("s2", "sigma", 17, 0), ("null_pool", "a", (5, 1), -1)]:
        numbers = trained.population(name).parameters[parameter].copy()
        numbers[place] = value
        sample = miniature(trained.with_parameters(name, **{parameter: numbers}))[0]
        assert value in sample.population(name).parameters[parameter]


def subclass(geometry, name):
    """The same geometry, of a user's class."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Record, "registry", {})
        kind = dataclass(frozen=True, eq=False)(type(name, (type(geometry),), {}))
    kind.__module__ = __name__
    return kind(**geometry.fields())


@pytest.mark.parametrize("namesake", [False, True])
@pytest.mark.parametrize(
    ("projection", "lacking"),
    [
        ("image->filter", ["filter"]),
        ("nll->complex", ["complex"]),
        ("on->magnitude", ["magnitude"]),
        ("magnitude->pool", ["pool", "constant", "nll"]),
    ],
)
def test_a_subclass_of_a_geometry_is_not_judged_as_its_parent(projection, lacking, namesake):
    circuit = vc.cell("enll")
    geometry = circuit.projection(projection).geometry
    own = subclass(geometry, type(geometry).__name__ if namesake else "Own")
    result = check(circuit.with_projection(projection, geometry=own))
    assert (result.verdict, list(result.unverified)) == ("unverified", lacking)


def test_nor_is_one_inside_another_or_one_that_expect_relies_on():
    banks = ScaledFilters([subclass(FilterBank(vc.gabor_bank()), "Own")])
    assert (
        "filter"
        in check(vc.cell("nll").with_projection("image->filter", geometry=banks)).unverified
    )
    for geometry in (Window(3), OneToOne()):
        circuit = vc.cell("enll").with_projection(
            "nll->complex", geometry=subclass(geometry, "Own")
        )
        assert list(check(circuit, {"complex": "enll"}).unverified) == ["complex"]


@pytest.fixture(scope="module")
def pathway():
    """`multipath` after learning, with one pathway of few components."""
    circuit = multipath()
    shape = circuit.learning[0].pathways[1].replace(depth=6, magnitudes=2)
    return miniature(circuit.replace(learning=LearnPathways([shape])))[0]


@pytest.mark.parametrize("colour", [True, False])
def test_multipath_meets_its_oracles_before_and_after_learning(colour):
    for circuit in (multipath(colour).replace(learning=()), multipath(colour)):
        result = check(circuit)
        assert result.passed, result


def test_multipath_meets_them_in_brian2(pathway):
    assert verify(pathway, backend="brian2").passed


def test_a_plain_pathway_meets_them_as_it_was_saved_before():
    circuit = multipath()
    plain = Pathway("shape", "shape_c1", circuit.learning[0].pathways[1].partners, depth=6)
    pathway = miniature(circuit.replace(learning=LearnPathways([plain])))[0]
    assert check(pathway).passed
    bare = pathway.replace(populations=[p.replace(computes=None) for p in pathway.populations])
    again = declare_by_name(bare)
    assert [p.computes for p in again.populations] == [p.computes for p in pathway.populations]


def test_every_miswiring_of_multipath_is_caught(pathway):
    result = check(pathway, parts="mutations")
    assert result.passed, result


def test_the_fused_runs_use_every_fusion_of_real_use(monkeypatch):
    fused, run = set(), algebra.run

    def watched(circuit, stimuli, backend, record):
        fused.update(vc.schedule(circuit, stimuli[0], record=list(record)).fused)
        return run(circuit, stimuli, backend, record)

    monkeypatch.setattr(algebra, "run", watched)
    assert check("mi").passed
    assert {"on", "off", "llr", "posterior", "information", "s2"} <= fused
