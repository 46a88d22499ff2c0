"""The circuit: populations joined by projections, checked as a whole when it is declared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.core.records import Record
from v1circuits.errors import ImageError, LimitError, WiringError, unknown
from v1circuits.geometry.channels import WeightMatrix
from v1circuits.spec.cascades import drive_of, refuse_time_course, stages, with_kernel
from v1circuits.spec.kernels import TemporalKernel
from v1circuits.spec.labels import Labelling
from v1circuits.spec.layouts import Inference
from v1circuits.spec.parts import Input, Population, Projection, declared, labelled, unpaired
from v1circuits.spec.rules import RuleSpec

MAX_POPULATIONS = 500
MAX_PROJECTIONS = 5000
READOUTS = ("ridge", "svm", "svm-pairs")


@dataclass(frozen=True, eq=False, repr=False)
class Circuit(Record):
    """A wiring that every backend runs. Its editing methods return a changed copy.

    `Wiring` is the short way to declare one.

    Parameters
    ----------
    name : str
        For messages, figures and files.
    inputs : sequence of Input
        One or more.
    populations : sequence of Population
        One or more.
    projections : sequence of Projection
        One or more for each input that a formula reads.
    outputs : sequence of str
        The populations whose rates are its features. By default, the last one.
    learning : sequence of Rule
        The rules that fitting applies, in order.
    classes : sequence of str
        The labels along the first axis of (class, channel) parameters.
    standardize : bool
        Whether a readout should scale each feature to unit variance.
    readout : {"ridge", "svm", "svm-pairs"}
        The classifier that training gives it, unless another is asked for.
    strength : float, optional
        That classifier's penalty, where a rule has chosen it. By default it is searched for.
    attends : bool
        Whether a classifier made from it shifts its attention to an object before naming it.
    """

    name: str
    inputs: tuple[Input, ...]
    populations: tuple[Population, ...]
    projections: tuple[Projection, ...]
    outputs: tuple[str, ...] = ()
    learning: tuple[RuleSpec, ...] = ()
    classes: tuple[str, ...] = ()
    standardize: bool = True
    readout: str = "ridge"
    strength: float | None = None
    attends: bool = False

    def __post_init__(self) -> None:
        self._text("name")
        self._flag("standardize")
        self._flag("attends")
        self._choice("readout", READOUTS)
        if self.strength is not None:
            self._number("strength", above=0)
        kinds = Input, Population, Projection, str, RuleSpec, str
        fields = "inputs", "populations", "projections", "outputs", "learning", "classes"
        for field, kind in zip(fields, kinds, strict=True):
            self._records(field, kind)
        self._require(self.inputs, "inputs", "one Input or more")
        self._require(self.populations, "populations", "one Population or more")
        if len(self.populations) > MAX_POPULATIONS or len(self.projections) > MAX_PROJECTIONS:
            raise LimitError(
                f"{self._label()} is past the limit of {MAX_POPULATIONS} populations and "
                f"{MAX_PROJECTIONS} projections"
            )
        self._set("outputs", self.outputs or (self.populations[-1].name,))
        self._set("projections", tuple(map(unpaired, self.projections)))
        self._check_names()
        self._check_inputs()
        self._pair()

    def _pair(self) -> None:
        """Find the channels, and pair those of each projection with its target's by label."""
        probe = self.__dict__["_probe"] = self._inference.probe()
        self.__dict__["channels"] = {name: layout.channels for name, layout in probe.items()}
        labelling = Labelling(self._inference, probe, self.pixels_per_degree)
        self.__dict__["_labelling"] = labelling
        self._set("projections", tuple(labelling.paired(self.projections)))
        del self.__dict__["_afferents"]

    def _check_names(self) -> None:
        for field, names in [
            ("populations", self.names),
            ("projections", [projection.name for projection in self.projections]),
        ]:
            for name, count in Counter(names).items():
                if count > 1:
                    self._refuse(field, f"has {count} named {name!r}: give each its own name")
        self.check_names(self.outputs, "outputs")
        known = list(self.names)
        for rule in self.learning:
            for name in set(rule.reads()).difference(known):
                raise WiringError(f"{rule._label()}: {unknown('population', name, known)}")
            for name in set(rule.adds()).intersection(known):
                raise WiringError(f"{rule._label()}: would add {name!r}, which exists already")
            known += rule.adds()

    def _check_inputs(self) -> None:
        if len(resolutions := {i.pixels_per_degree for i in self.inputs} - {None}) > 1:
            self._refuse("inputs", f"must have one pixels_per_degree, not {resolutions}")
        for source in self.inputs if resolutions else ():
            if source.size is not None:
                source._refuse("size", "cannot go with another input's pixels_per_degree")
        for projection in self.projections:
            self.check_names([projection.source, projection.target], projection._label())
            if projection.target not in self._populations:
                projection._refuse("target", "is an Input, whose rates the stimulus sets")
            inputs = self.population(projection.target).inputs
            if projection.input not in inputs:
                problem = unknown("input", projection.input, inputs)
                raise WiringError(f"{projection._label()}: {problem}")
        for population in self.populations:
            wired = {projection.input for projection in self._afferents[population.name]}
            for name in sorted(set(population.inputs) - wired):
                population._refuse(
                    "formula", f"reads {name!r}, which no projection or parameter gives"
                )
            for name, value in population.parameters.items():
                if np.ndim(value) == 2 and len(value) != len(self.classes):
                    problem = f"has {len(value)} rows for {len(self.classes)} classes"
                    problem += ": for a value at each place, give it on (channel, y, x)"
                    population._refuse(f"parameter {name!r}", problem)

    @property
    def _inference(self) -> Inference:
        return Inference(self.name, self.inputs, self.populations, self._afferents)

    def __repr__(self) -> str:
        return f"<Circuit {self.name!r}: {', '.join(self.names)}>"

    # Looking things up

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the inputs, and then of the populations."""
        return tuple(i.name for i in self.inputs) + tuple(p.name for p in self.populations)

    @property
    def channels(self) -> Mapping[str, int]:
        """How many channels each population has."""
        return self.__dict__["channels"]

    @property
    def pixels_per_degree(self) -> float | None:
        """That of its inputs, if they give one."""
        return next((i.pixels_per_degree for i in self.inputs if i.pixels_per_degree), None)

    @cached_property
    def fixed_side(self) -> int | None:
        """The side of the least square stimulus that its values for each cell fit.

        It is None if they fit any size, or no square of up to 1,024 pixels.
        """
        return self._inference.fixed_side()

    def labels(self, name: str) -> dict[str, np.ndarray]:
        """Say what each of a population's channels prefers.

        Parameters
        ----------
        name : str
            A population's or an input's.

        Returns
        -------
        dict of str to ndarray, (channel,)
            "orientation" and "phase" are in degrees. "frequency" is in cycles a degree if the
            circuit has `pixels_per_degree`, and otherwise in cycles a pixel. A label is left out
            where a channel pools several of its values.

        Examples
        --------
        >>> from v1circuits import v1
        >>> v1(orientations=4).labels("complex")["orientation"]
        array([  0.,  45.,  90., 135.])
        """
        self.check_names([name])
        return self.__dict__["_labelling"].of(name)

    @cached_property
    def _moving(self) -> dict[str, list[Projection]]:
        return {name: self.afferents(name) for name in self.names}

    @cached_property
    def _populations(self) -> dict[str, Population]:
        return {population.name: population for population in self.populations}

    @cached_property
    def _afferents(self) -> dict[str, list[Projection]]:
        afferents: dict[str, list[Projection]] = {name: [] for name in self.names}
        for projection in self.projections:
            afferents[projection.target].append(projection)
        return afferents

    def check_names(self, names: Iterable[str], context: str = "") -> None:
        """Refuse a name that is neither an input's nor a population's.

        Parameters
        ----------
        names : iterable of str
            The names to check.
        context : str
            Starts the message.
        """
        for name in names:
            if name not in self.names:
                problem = unknown("population", name, self.names)
                raise WiringError(f"{context or self._label()}: {problem}")

    def population(self, name: str) -> Population:
        """Look up a population.

        Parameters
        ----------
        name : str
            Its name.

        Returns
        -------
        Population
        """
        if name not in self._populations:
            raise WiringError(f"{self._label()}: {unknown('population', name, self._populations)}")
        return self._populations[name]

    def projection(self, name: str) -> Projection:
        """Look up a projection.

        Parameters
        ----------
        name : str
            Its name, or ``source->target`` if only one joins those.

        Returns
        -------
        Projection
        """
        found = [p for p in self.projections if p.name == name]
        found = found or [p for p in self.projections if f"{p.source}->{p.target}" == name]
        if not found:  # A kernel moves a projection's ends, and leaves it its name.
            found = [p for p in self.projections if p.name.startswith(f"{name}.") and "->" in name]
        if len(found) != 1:
            names = [p.name for p in found or self.projections]
            raise WiringError(f"{self._label()}: {unknown('projection', name, names)}")
        return found[0]

    def afferents(self, name: str) -> list[Projection]:
        """List the projections that move a population.

        Parameters
        ----------
        name : str
            The population's.

        Returns
        -------
        list of Projection
            None that is cut, and none at all if it is clamped.
        """
        if name in self._populations and self._populations[name].clamp is not None:
            return []
        return [projection for projection in self._afferents[name] if projection.weight]

    def upstream(self, names: Iterable[str]) -> list[str]:
        """List some populations and all that they depend on.

        Parameters
        ----------
        names : iterable of str
            Where to start.

        Returns
        -------
        list of str
            Sources come first, where no loop forbids it.
        """
        names = list(names)
        self.check_names(names)
        return self._inference._replace(afferents=self._moving).ordered(names)

    def loop(self, names: Iterable[str] | None = None) -> list[str]:
        """Find a recurrent loop.

        Parameters
        ----------
        names : iterable of str, optional
            Look only among what these depend on.

        Returns
        -------
        list of str
            The populations of one loop. It is empty if there is none.
        """
        needed = self.upstream(self.names if names is None else names)
        try:
            TopologicalSorter({n: [p.source for p in self.afferents(n)] for n in needed}).prepare()
        except CycleError as error:
            return error.args[1]
        return []

    # Meeting a stimulus

    def encode(self, stimulus: Any) -> dict[str, np.ndarray]:
        """Turn a stimulus into the rates of the inputs.

        Parameters
        ----------
        stimulus : image, signal or mapping
            One for all the inputs, or one for each by its name.

        Returns
        -------
        dict of str to ndarray, (channel, y, x)
        """
        if not isinstance(stimulus, Mapping):
            return {i.name: self._rates_of(i, stimulus) for i in self.inputs}
        self._check_stimuli(stimulus)
        return {i.name: self._rates_of(i, stimulus[i.name]) for i in self.inputs}

    def _rates_of(self, source: Input, stimulus: Any) -> np.ndarray:
        rates = source.encode(stimulus)
        count = rates.shape[2]
        if (source.name, count) in self._rings and np.ndim(stimulus) == 1:
            raise ImageError(
                f"input {source.name!r} has 1 channel, so {count} numbers would be {count} places, "
                f"each with its own ring: for one number a channel, give the Input "
                f"channels={count}. For places, give the shape (1, {count})"
            )
        return rates

    @cached_property
    def _rings(self) -> set[tuple[str, int]]:
        """Each signal of one channel that is spread over a weight matrix's, and their number."""
        lone = {i.name for i in self.inputs if i.encoding == "signal" and i.channels == 1}
        return {
            (source, len(matrix.geometry.weights))
            for matrix in self.projections
            if isinstance(matrix.geometry, WeightMatrix) and min(matrix.geometry.weights.shape) > 1
            for source in lone.intersection(self.upstream([matrix.target]) if lone else ())
        }

    def _check_stimuli(self, stimuli: Mapping[str, Any]) -> None:
        names = [i.name for i in self.inputs]
        if set(stimuli) != set(names):
            raise ImageError(f"{self._label()} has the inputs {names}, not {list(stimuli)}")

    def layouts(self, shapes: Mapping[str, Sequence[int]]) -> dict[str, Layout]:
        """Work out where each population's cells lie.

        Parameters
        ----------
        shapes : mapping of str to (int, int, int)
            Each input's channels, height and width.

        Returns
        -------
        dict of str to Layout
        """
        return self._inference.layouts(shapes)

    # Editing

    def with_input(self, name: str, /, **changes: Any) -> Circuit:
        """Change fields of one input.

        Parameters
        ----------
        name : str
            The input's.
        **changes
            New values for fields of `Input`, such as ``pixels_per_degree``.

        Returns
        -------
        Circuit
        """
        if name not in (names := [i.name for i in self.inputs]):
            raise WiringError(f"{self._label()}: {unknown('input', name, names)}")
        inputs = [i.replace(**changes) if i.name == name else i for i in self.inputs]
        return self.replace(inputs=inputs)

    def label(self, name: str, /, **labels: Any) -> Circuit:
        """Say what a population's channels prefer. What it drives gets those labels too.

        Parameters
        ----------
        name : str
            A population's or an input's.
        **labels
            Each a number or a text for all its channels, or a list of one for each.

        Returns
        -------
        Circuit
        """
        return self.replace(**labelled(self.fields(), drive_of(self.projections, name), labels))

    def with_population(self, name: str, /, **changes: Any) -> Circuit:
        """Change fields of one population.

        Parameters
        ----------
        name : str
            The population's.
        **changes
            New values for fields of `Population`, such as ``formula`` or ``tau``.

        Returns
        -------
        Circuit
        """
        old = self.population(name)
        if "tau" in changes and stages(self.projections, name):
            refuse_time_course(name)
        new = old.replace(**changes)
        return self.replace(populations=[new if p is old else p for p in self.populations])

    def with_parameters(self, name: str, /, **values: Any) -> Circuit:
        """Change some parameters of one population.

        Parameters
        ----------
        name : str
            The population's.
        **values
            Each a number, or an array on (channel), (class, channel) or (channel, y, x).

        Returns
        -------
        Circuit
        """
        name = drive_of(self.projections, self.population(name).name)
        return self.with_population(name, parameters={**self.population(name).parameters, **values})

    def with_projection(self, name: str, /, **changes: Any) -> Circuit:
        """Change fields of one projection.

        Parameters
        ----------
        name : str
            As for `projection`.
        **changes
            New values for fields of `Projection`, such as ``role`` or ``geometry``.

        Returns
        -------
        Circuit
        """
        old = self.projection(name)
        new = old.replace(**changes)
        return self.replace(projections=[new if p is old else p for p in self.projections])

    def with_kernel(self, name: str, kernel: TemporalKernel) -> Circuit:
        """Filter an input, a population's drive or a projection in time.

        Parameters
        ----------
        name : str
            That part's. A population's formula, parameters and projections move to ``NAME_drive``,
            and the kernel takes the place of its time constant, or of the kernel that it had.
        kernel : TemporalKernel
            It is wired from further populations.

        Returns
        -------
        Circuit
        """
        name = self.projection(name).name if "->" in name else name
        return self.replace(**with_kernel(self.fields(), name, kernel))

    def declare(self, name: str, quantity: str | None, /, *of: str, **parameters: Any) -> Circuit:
        """Say what a population is meant to compute, for `verify`.

        Edits and files keep that. It changes no rate, so the result equals this circuit.

        Parameters
        ----------
        name : str
            The population's.
        quantity : str or None
            One that verification has an oracle for, such as "posterior". None withdraws it.
        *of
            The populations that it is a function of. For a quantity of Table 1 that is the filter
            responses, which are by default the first input.
        **parameters
            What the oracle is to assume, such as ``beta`` and ``alpha``.

        Returns
        -------
        Circuit
        """
        parts = self.inputs + self.populations
        return self.replace(populations=declared(parts, name, quantity, of, parameters))

    def cut(self, projection: str) -> Circuit:
        """Set a projection's weight to 0, so that it carries nothing.

        An input that has lost its only divisive projection is divided by 1.

        Parameters
        ----------
        projection : str
            Its name, or ``source->target`` if only one joins those.

        Returns
        -------
        Circuit

        Examples
        --------
        >>> from v1circuits import cell
        >>> cell("nll").cut("pool->nll").projection("pool->nll").weight
        0.0
        """
        return self.with_projection(projection, weight=0)

    def scale(self, projection: str, factor: float) -> Circuit:
        """Multiply a projection's weight.

        Parameters
        ----------
        projection : str
            Its name, or ``source->target`` if only one joins those.
        factor : float
            0 or more.

        Returns
        -------
        Circuit
        """
        return self.with_projection(projection, weight=self.projection(projection).weight * factor)

    def reaim(self, projection: str, **ends: str) -> Circuit:
        """Give a projection other ends. It keeps its name.

        An input that this leaves with no projection is silent.

        Parameters
        ----------
        projection : str
            Its name, or ``source->target`` if only one joins those.
        **ends
            A new ``source``, ``target`` or ``input``.

        Returns
        -------
        Circuit
        """
        old = self.projection(projection)
        for end in set(ends).difference(("source", "target", "input")):
            raise WiringError(unknown("end", end, ("source", "target", "input")))
        new = old.replace(**ends)
        projections = [new if p is old else p for p in self.projections]
        if (new.target, new.input) != (old.target, old.input):
            projections.append(
                old.replace(weight=0, name=f"{old.name} (moved to {new.target}.{new.input})")
            )
        return self.replace(projections=projections)

    def clamp(self, population: str, rate: float) -> Circuit:
        """Hold every cell of a population at one rate, whatever its drive.

        Parameters
        ----------
        population : str
            Its name.
        rate : float
            The rate.

        Returns
        -------
        Circuit
        """
        return self.with_population(population, clamp=rate)

    def lesion(self, population: str) -> Circuit:
        """Silence a population, by clamping it at 0.

        Whatever a silent pool divided is then divided by 1.

        Parameters
        ----------
        population : str
            Its name.

        Returns
        -------
        Circuit

        Examples
        --------
        >>> from v1circuits import cell
        >>> cell("nll").lesion("pool").population("pool").clamp
        0.0
        """
        return self.clamp(population, 0.0)

    def tuned_to(self, label: object) -> Circuit:
        """Keep one class's copy of a top-down layer, without the others' cells.

        Parameters
        ----------
        label : object
            One of its `classes`.

        Returns
        -------
        Circuit
        """
        if str(label) not in self.classes:
            raise WiringError(f"{self._label()}: {unknown('class', str(label), self.classes)}")
        row = self.classes.index(str(label))

        def tuned(part: Any) -> Any:
            own = {k: v[row] if np.ndim(v) == 2 else v for k, v in part.parameters.items()}
            return part.replace(parameters=own)

        populations = [
            tuned(p).replace(computes=p.computes and tuned(p.computes)) for p in self.populations
        ]
        return self.replace(populations=populations, classes=())

    def up_to(self, *outputs: str) -> Circuit:
        """Keep only what some populations are wired from, and no learning rules.

        Parameters
        ----------
        *outputs
            Their names. They become the outputs.

        Returns
        -------
        Circuit
        """
        self.check_names(outputs)
        kept, fresh = set(), set(outputs)
        while fresh:
            kept |= fresh
            fresh = {p.source for name in fresh for p in self._afferents[name]} - kept
        return self.replace(
            inputs=[i for i in self.inputs if i.name in kept] or self.inputs,
            populations=[p for p in self.populations if p.name in kept],
            projections=[p for p in self.projections if p.target in kept],
            outputs=outputs,
            learning=(),
        )
