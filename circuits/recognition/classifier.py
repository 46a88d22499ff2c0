"""A fitted circuit with its readout: predict with it, locate, and save it to one file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from v1circuits.errors import DataError, unknown
from v1circuits.imaging.images import ImageSource, find_images, image_shape, one_image
from v1circuits.learning.readout import Readout
from v1circuits.models import storage
from v1circuits.recognition.attention.frame import Frame
from v1circuits.recognition.attention.glimpses import Glimpse, attended, described
from v1circuits.recognition.attention.locating import (
    THRESHOLD,
    Box,
    Sizes,
    find_boxes,
    saliency_map,
    search,
)
from v1circuits.recognition.doubt import Doubt, checked_rate, required
from v1circuits.recognition.extraction import extract
from v1circuits.recognition.layers import LayerReader
from v1circuits.recognition.sharing import Work
from v1circuits.runtime.digests import stamp
from v1circuits.runtime.files import PathLike
from v1circuits.spec.circuit import Circuit

_ARRAYS = ("classes", "mean", "gain", "weights", "bias")
_SETTINGS = {"kind": str, "strength": float, "validation": float}


@dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted circuit with its linear readout, as `train` and `load_model` give it.

    Attributes
    ----------
    circuit : Circuit
        From an image to its features, with the learned weights.
    readout : Readout
        From those features to the classes' scores.
    provenance : dict
        The model's name and fingerprint, the seed, the number of images in each class, a digest of
        the data, the date and the libraries' versions.
    attention : Circuit or None
        The top-down circuit, whose population "saliency" has a channel for each class. In a model
        of version 0.1.0, it is cells that only draw the saliency map of `explain`.
    doubt : Doubt or None
        What `probabilities` and "none of these" rest on. Older model files have none.
    frame : Frame or None
        How objects lay in the training images. Attention needs it. Older model files have none.
    """

    circuit: Circuit
    readout: Readout
    provenance: dict[str, Any]
    attention: Circuit | None = None
    doubt: Doubt | None = None
    frame: Frame | None = None

    @property
    def classes(self) -> np.ndarray:
        """The labels, sorted, in the order of the columns of `scores`."""
        return self.readout.classes

    @property
    def attends(self) -> bool:
        """Whether it shifts its attention to an object, unless it is told otherwise."""
        return self.circuit.attends and self.frame is not None

    def scores(self, images: Any, **options: Any) -> np.ndarray:
        """Score images for every class.

        Parameters
        ----------
        images : images
            A folder, a table, a file, an array, a stack or a list, as for `find_images`.
        **options
            ``attend=False`` takes each image as it lies, in one pass, and ``attend=True`` scores
            its best `glimpse`. The default is `attends`. Also the ``device``, ``n_jobs``,
            ``scheduler`` and ``progress`` of `extract`.

        Returns
        -------
        ndarray, shape (image, class)
            As float32, near +1 for a sure yes and -1 for a sure no. With the readout
            "svm-pairs" they count the pairs won, and say nothing of how sure it is.
        """
        return self._read(images, self.readout, **options)

    def readings(self, images: Any, **options: Any) -> np.ndarray:
        """Give what the methods of `doubt` take, so that one pass over the images serves them all.

        Parameters
        ----------
        images : images
            A folder, a table, a file, an array, a stack or a list, as for `find_images`.
        **options
            As for `scores`.

        Returns
        -------
        ndarray, shape (image, class + 4)
            The `scores`, and then four measures of how strange the image is.
        """
        return self._read(images, required(self.doubt).gauge, **options)

    def probabilities(self, images: Any, **options: Any) -> np.ndarray:
        """Give each class's probability, if all are equally likely beforehand.

        Parameters
        ----------
        images : images
            A folder, a table, a file, an array, a stack or a list, as for `find_images`.
        **options
            As for `scores`.

        Returns
        -------
        ndarray, shape (image, class)
            Rows sum to 1. They are even for an image that is unlike every class, such as a blank.
        """
        return required(self.doubt).probabilities(self.readings(images, **options))

    def predict(
        self, images: Any, *, refuse: float | None = None, none: Any = None, **options: Any
    ) -> np.ndarray:
        """Classify images. With `refuse` or `none`, it may answer "none of these".

        Parameters
        ----------
        images : images
            A folder, a table, a file, an array, a stack or a list, as for `find_images`.
        refuse : float, optional
            The share of the classes' own images that may be refused. With `none` alone, 0.02.
        none : str or number, optional
            The answer for a refused image, in place of "none of these", such as -1.
        **options
            As for `scores`.

        Returns
        -------
        ndarray, shape (image,)
            The label with the highest score, unless the image is refused.
        """
        if refuse is None and none is None:
            return self.classes[self.scores(images, **options).argmax(axis=1)]
        rate = checked_rate(refuse)
        return required(self.doubt).labels(self.readings(images, **options), none, rate)

    def glimpse(self, image: ImageSource) -> Glimpse:
        """Give the view of an image that attention chooses to classify.

        Parameters
        ----------
        image : path or ndarray
            One picture.

        Returns
        -------
        Glimpse
            The view, and where it is from.
        """
        cells, frame = self._top_down()
        images = [one_image(image)]
        (seen,) = attended(self._reader, self.readout, cells, frame, images, Work())[1]
        return described(seen, frame)

    def saliency(self, image: ImageSource, label: Any, *, sizes: Sizes = None) -> np.ndarray:
        """Map where a class is in a picture.

        Parameters
        ----------
        image : path or ndarray
            One picture.
        label : object
            One of `classes`.
        sizes : (float, float), optional
            As for `locate`.

        Returns
        -------
        ndarray, shape (y, x)
            At the picture's size. It is about 1 at the centre of a typical object of the class,
            and 0 where nothing speaks for one.
        """
        (cells, frame), code, image = self._top_down(), self._code(label), one_image(image)
        return saliency_map(search(cells, frame, image, code, sizes), code, image_shape(image))

    def locate(
        self,
        image: ImageSource,
        label: Any = None,
        *,
        sizes: Sizes = None,
        threshold: float = THRESHOLD,
        n_jobs: int | None = -1,
    ) -> list[Box]:
        """Find objects in a picture, over places and sizes.

        Parameters
        ----------
        image : path or ndarray
            One picture.
        label : object, optional
            The class to look for. By default, every class.
        sizes : (float, float), optional
            The least and the greatest, as multiples of the class's size in the training images.
            By default from 0.7, or from a quarter of the picture's side if that is less, up to the
            whole picture.
        threshold : float
            The least score of a box.
        n_jobs : int or None
            The number of threads. -1 is every core, and None is one.

        Returns
        -------
        list of Box
            The best first. It is empty if nothing is found.
        """
        (cells, frame), image = self._top_down(), one_image(image)
        code = None if label is None else self._code(label)
        maps = search(cells, frame, image, code, sizes)
        return find_boxes(self._reader, self.readout, frame, maps, image, code, threshold, n_jobs)

    def save(self, path: PathLike) -> None:
        """Write the wiring, weights, classes and provenance to one file, for `load_model`.

        Parameters
        ----------
        path : str or path-like
            It is written whole or not at all, and replaces any file of that name.
        """
        settings = {name: getattr(self.readout, name) for name in _SETTINGS}
        members = storage.pack(
            self.circuit, readout=settings, provenance=self.provenance, attention=self.attention
        )
        members.update({name: getattr(self.readout, name) for name in _ARRAYS})
        members.update(self.doubt.arrays() if self.doubt else {})
        members.update(self.frame.arrays() if self.frame else {})
        storage.write_archive(members, path)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reader"}

    @property
    def _reader(self) -> LayerReader:
        """Kept for calls on one picture each, until the code of a user's geometry changes."""
        key, kept = stamp(self.circuit), vars(self).get("_reader")
        if kept is None or kept[0] != key:
            kept = vars(self)["_reader"] = key, LayerReader(self.circuit)
        return kept[1]

    def _top_down(self) -> tuple[Circuit, Frame]:
        if self.attention is None or self.frame is None:
            raise DataError(
                "this model has no top-down circuit, so it cannot attend or locate: train it "
                "again on pictures, with attention"
            )
        return self.attention, self.frame

    def _code(self, label: Any) -> int:
        names = [str(name) for name in self.classes]
        if str(label) not in names:
            raise DataError(unknown("class", str(label), names))
        return names.index(str(label))

    def _read(
        self, images: Any, readout: Readout, attend: bool | None = None, **options: Any
    ) -> np.ndarray:
        if not (self.attends if attend is None else attend):
            return extract(self.circuit, images, readout=readout, **options)
        (cells, frame), on_error = self._top_down(), options.pop("on_error", None)
        work = Work(**options)
        reader = (
            self._reader if work.device is None else LayerReader(self.circuit, device=work.device)
        )
        return attended(reader, readout, cells, frame, find_images(images), work, on_error)[0]


def load_model(path: PathLike) -> Classifier:
    """Read a trained model.

    No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        What `Classifier.save` or ``v1circuits train`` wrote.

    Returns
    -------
    Classifier
        With the weights that were saved.
    """
    with storage.reading(path) as name:
        members = storage.read_archive(name)
        header = storage.header_of(members)
        settings, provenance = header.get("readout"), header.get("provenance")
        if not (
            isinstance(settings, dict)
            and {key: type(value) for key, value in settings.items()} == _SETTINGS
            and isinstance(provenance, dict)
            and members.keys() >= set(_ARRAYS)
        ):
            raise DataError("it is damaged (its readout is incomplete): copy or train it again")
        fields: dict[str, Any] = settings | {key: members[key] for key in _ARRAYS}
        readout = Readout(**fields)
        attention = storage.unpack(members, "attention") if header.get("attention") else None
        doubt, frame = Doubt.from_arrays(readout, members), Frame.from_arrays(members)
        return Classifier(storage.unpack(members), readout, provenance, attention, doubt, frame)
