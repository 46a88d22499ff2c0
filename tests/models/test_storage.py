import json
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import v1circuits as vc
from v1circuits.errors import DataError, LimitError, V1CircuitsError
from v1circuits.models import storage
from v1circuits.models.catalogue import CIRCUITS, CLASSICS, MAPS, get_circuit

STORED = Path(__file__).parents[1] / "stored"
WIRING = (STORED / "wiring-v1.json").read_text()
MODEL = (STORED / "model-v1.npz").read_bytes()
STRIPES = np.tile([0.2, 0.2, 0.8, 0.8], (12, 3))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("storage") / "file"


def test_files_of_format_version_1_still_open_and_give_the_same_numbers():
    wiring = vc.load_wiring(STORED / "wiring-v1.json")
    assert vc.extract(wiring, STRIPES, "c1").mean() == pytest.approx(0.91603, abs=1e-5)
    model = vc.load_model(STORED / "model-v1.npz")
    assert model.predict([STRIPES, STRIPES.T]).tolist() == ["upright", "flat"]
    np.testing.assert_allclose(model.scores(STRIPES), [[-0.198, 0.198]], atol=1e-3)
    assert model.provenance["images"] == {"flat": 4, "upright": 4}


def declarations(circuit):
    return {population.name: population.computes for population in circuit.populations}


def test_files_of_format_version_2_open_with_their_declarations():
    wiring = vc.load_wiring(STORED / "wiring-v2.json")
    assert wiring == vc.cell("llr", filters=None)
    assert declarations(wiring) == declarations(vc.cell("llr", filters=None))
    model = vc.load_model(STORED / "model-v2.npz")
    assert model.predict([STRIPES, STRIPES.T]).tolist() == ["upright", "flat"]
    assert declarations(model.circuit)["s2"].quantity == "rbf"


def test_files_of_format_version_3_open_with_their_labels_and_their_pairing():
    wiring = vc.load_wiring(STORED / "wiring-v3.json")
    assert wiring.labels("ratio")["phase"].tolist() == [0, 90, 0, 90]
    saved = vc.Responses.load(STORED / "responses-v2.npz")
    assert (saved.trials, saved.pixels_per_degree) == (2, 4)
    assert saved.info["fingerprint"] == wiring.fingerprint()
    assert saved.labels("ratio")["orientation"].tolist() == [0, 0, 90, 90]
    found = vc.simulate(wiring, [1, 3, 2, 6], "numpy")["ratio"]
    assert found[:, 0].tolist() == [[0.25, 0.5], [0.75, 1.5], [0.25, 0.5], [0.75, 1.5]]
    model = vc.load_model(STORED / "model-v3.npz")
    assert model.predict([STRIPES, STRIPES.T]).tolist() == ["upright", "flat"]


def test_a_model_of_format_version_4_opens_with_its_attention_and_its_doubt():
    model = vc.load_model(STORED / "model-v4.npz")
    y, x = np.mgrid[:64, :64]
    moved = np.where(np.hypot(y - 18, x - 45) < 14, 0.5 + 0.4 * np.sin(0.9 * y), 0.5)
    blank = np.full((64, 64), 0.5)
    assert model.predict([moved, blank], refuse=0.02).tolist() == ["flat", "none of these"]
    assert model.locate(moved)[0][:4] == pytest.approx((4, 31, 28, 28), abs=3)


# Version 1 had none of their populations.
NEWER = [*MAPS, *CLASSICS, "itti", "cortex"]


@pytest.mark.parametrize("name", NEWER)
def test_a_newer_circuit_survives_json_with_its_declarations(name, scratch):
    circuit = get_circuit(name)
    vc.save_wiring(circuit, scratch)
    assert get_circuit(scratch) == circuit
    assert declarations(get_circuit(scratch)) == declarations(circuit)


@pytest.mark.parametrize("name", [name for name in CIRCUITS if name not in NEWER])
def test_every_shipped_circuit_survives_json_in_both_versions(name, scratch):
    circuit = get_circuit(name)
    assert None not in declarations(circuit).values()
    vc.save_wiring(circuit, scratch)
    document = json.loads(scratch.read_text())
    for version in (2, 1):
        scratch.write_text(json.dumps({**document, "version": version}))
        assert get_circuit(scratch) == circuit
        assert declarations(get_circuit(scratch)) == declarations(circuit)
        for population in document["circuit"]["populations"]:
            population.pop("computes", None)


def test_a_declaration_changes_no_fingerprint():
    """The digest is the one that version 0.1.0 gives."""
    digest = "8efcbc175954c8eefa4968d0334aac70d388bbf4722b6f196a5727c80481c361"
    circuit = vc.load_wiring(STORED / "llr-v1.json")
    assert circuit.fingerprint() == circuit.declare("llr", None).fingerprint() == digest


def test_a_trained_model_survives_both_formats(small_model, class_folder, tmp_path):
    model = vc.train(class_folder, model=small_model)
    model.save(tmp_path / "model")
    vc.save_wiring(model.circuit, tmp_path / "wiring.json")
    loaded = vc.load_model(tmp_path / "model")
    assert (loaded.provenance, loaded.readout.digest) == (model.provenance, model.readout.digest)
    assert get_circuit(tmp_path / "model") == get_circuit(tmp_path / "wiring.json") == model.circuit


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_wiring_saved_by_a_windows_editor_is_the_same(scratch, encoding):
    scratch.write_bytes(WIRING.replace("\n", "\r\n").encode(encoding))
    assert vc.load_wiring(scratch) == vc.load_wiring(STORED / "wiring-v1.json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 5', "format version 5.*upgrade"),
        ("v1circuits-wiring", "other", 'lacks "format"'),
        ('"tau": 10.0,', '"tau": 10.0', r"not valid JSON at line \d+"),
        ('"tau": 10.0', '"tau": 1, "tau": 2', "'tau' appears twice"),
        ('"tau"', '"taus"', r"populations\[0\].*did you mean 'tau'"),
        ('"tau": 10.0', '"tau": NaN', "tau must be a finite number"),
        ('"Window"', '"Windw"', "did you mean 'Window'"),
        ('"@type": "Window", ', "", 'needs a "@type"'),
        ('"name": "edge",', "", "needs the field 'name'"),
        ("abs(x)", "abss(x)", "did you mean 'abs'"),
        ("abs(x)", "__import__('os').getcwd()", "may not contain"),
        ("abs(x)", "x" + " + x" * 400, "limit of 1000"),
        ('"beta": 0.5', '"beta": ' + "[" * 50_000 + "]" * 50_000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_in_an_edited_wiring_is_named(scratch, old, new, message):
    scratch.write_text(json.dumps(json.loads(WIRING), indent=None).replace(old, new, 1))
    with pytest.raises(V1CircuitsError, match=f"{scratch.name}: .*{message}"):
        vc.load_wiring(scratch)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 10**6, 10**400, 0.5, 1e308, "", "c1", "Window", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["@type", "@array", "size", "beta"]), inner, max_size=2)
    ),
    max_leaves=4,
)


def edit(document, data):
    node, key = data.draw(st.sampled_from(list(places(document))))
    if data.draw(st.integers(0, 5)):
        node[key] = data.draw(VALUES)
    else:
        del node[key]
    return json.dumps(document).encode()


@settings(max_examples=300)
@given(st.data())
def test_any_edit_of_a_wiring_is_refused_clearly_or_gives_one_that_saves_again(scratch, data):
    scratch.write_bytes(edit(json.loads(WIRING), data))
    try:
        circuit = vc.load_wiring(scratch)
    except V1CircuitsError as error:
        assert str(error).startswith(str(scratch))
    else:
        vc.save_wiring(circuit, scratch)
        assert vc.load_wiring(scratch) == circuit


@settings(max_examples=200)
@given(st.data())
def test_any_edit_of_a_models_header_is_refused_clearly_or_predicts(scratch, data):
    members = storage.read_archive(STORED / "model-v1.npz")
    members["header"] = np.frombuffer(edit(storage.header_of(members), data), np.uint8)
    with open(scratch, "wb") as file:
        np.savez(file, **members)
    with suppress(V1CircuitsError):
        assert vc.load_model(scratch).predict(STRIPES)[0] in ("flat", "upright")


@settings(max_examples=200)
@given(st.integers(0, len(MODEL) - 1), st.integers(0, 255))
def test_a_damaged_model_is_refused_or_unchanged(scratch, place, flip):
    """A flip of 0 stands for a copy that was cut short."""
    rest = bytes([MODEL[place] ^ flip]) + MODEL[place + 1 :] if flip else b""
    scratch.write_bytes(MODEL[:place] + rest)
    sound = vc.load_model(STORED / "model-v1.npz")
    with suppress(DataError):
        model = vc.load_model(scratch)
        assert (model.circuit, model.readout.digest) == (sound.circuit, sound.readout.digest)


def test_loading_never_unpickles(scratch, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    members = storage.read_archive(STORED / "model-v1.npz") | {"classes": np.array([Touch()] * 2)}
    np.savez(tmp_path / "objects.npz", **members)
    scratch.write_bytes(pickle.dumps(Touch()))
    for path in (tmp_path / "objects.npz", scratch):
        with pytest.raises(DataError):
            vc.load_model(path)
    assert not (tmp_path / "ran").exists()


def test_a_newer_model_and_other_files_get_clear_messages(tmp_path, monkeypatch):
    model = vc.load_model(STORED / "model-v1.npz")
    with monkeypatch.context() as patch:
        patch.setitem(storage.VERSIONS, storage.MODEL, 5)
        model.save(tmp_path / "newer")
    zipfile.ZipFile(tmp_path / "empty", "w").close()
    for name, message in [("newer", "upgrade"), ("empty", "not a trained"), ("none", "No such")]:
        with pytest.raises(DataError, match=message):
            vc.load_model(tmp_path / name)
    monkeypatch.setattr(storage, "MAX_MODEL_BYTES", 100)
    monkeypatch.setattr(storage, "MAX_WIRING_BYTES", 100)
    for name in ("model-v1.npz", "wiring-v1.json"):
        with pytest.raises(LimitError):
            vc.load_wiring(STORED / name)
