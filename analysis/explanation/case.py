"""The case for one class in one image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from v1circuits.analysis.explanation.matches import Match, best_matches
from v1circuits.analysis.explanation.top_down import top_down_saliency
from v1circuits.errors import DataError, unknown
from v1circuits.imaging.images import ImageSource, load_image
from v1circuits.imaging.resample import resize
from v1circuits.recognition.attention.glimpses import Glimpse
from v1circuits.recognition.classifier import Classifier
from v1circuits.recognition.layers import LayerReader

_SHOWN_SIDE = 280


@dataclass(frozen=True, eq=False)
class Explanation:
    """The case for one class in one image.

    Attributes
    ----------
    picture : ndarray (y, x, RGB)
        The image, or the glimpse of it that was classified, scaled for display.
    label : str
        The class.
    scores : dict of str to float
        Every class's score.
    saliency : ndarray (y, x) or None
        The top-down saliency for `label`, at the picture's size. None if the model carries none.
    uses_saliency : bool
        Whether those cells played a part in the scores.
    matches : list of Match
        The prototypes that added most to the score, the strongest first.
    glimpse : Glimpse or None
        Where in the image `picture` is from, if the model attended.
    """

    picture: np.ndarray
    label: str
    scores: dict[str, float]
    saliency: np.ndarray | None
    uses_saliency: bool
    matches: list[Match]
    glimpse: Glimpse | None = None


def explain(
    classifier: Classifier,
    image: ImageSource,
    label: Any = None,
    top: int = 6,
    attend: bool | None = None,
) -> Explanation:
    """Make the case for one class in one image.

    Parameters
    ----------
    classifier : Classifier
        From `v1circuits.train` or `v1circuits.load_model`.
    image : path or ndarray
        One picture.
    label : str, optional
        The class. By default, the predicted one.
    top : int
        The most prototypes to list.
    attend : bool, optional
        As for `Classifier.scores`.

    Returns
    -------
    Explanation
        The scores, the saliency and the matches.
    """
    circuit, readout = classifier.circuit, classifier.readout
    attend = classifier.attends if attend is None else attend
    # All that is shown is of the glimpse, since the scores are.
    glimpse = classifier.glimpse(image) if attend else None
    image = image if glimpse is None else glimpse.picture
    row, blocks = LayerReader(circuit)(image)
    names = [str(name) for name in readout.classes]
    scores = readout.scores(row[None])[0]
    label = names[scores.argmax()] if label is None else str(label)
    if label not in names:
        raise DataError(unknown("class", label, names))

    picture = load_image(image, colour=True, size=_SHOWN_SIDE)
    cells = circuit if circuit.classes else classifier.attention
    saliency = None
    if cells is not None and cells.classes:
        saliency = top_down_saliency(cells, label, image, picture.shape)
    elif cells is not None:
        saliency = resize(classifier.saliency(image, label), picture.shape)
    matches = best_matches(
        circuit,
        image,
        np.stack([readout.evidence(row, names.index(label)), row - readout.mean]),
        blocks,
        top,
    )
    by_class = dict(zip(names, scores.tolist(), strict=True))
    used = bool(circuit.classes) or attend
    return Explanation(picture, label, by_class, saliency, used, matches, glimpse)
