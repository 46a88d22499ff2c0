"""Rebuild saliency.jpg, four methods on two photographs: python figures/saliency.py"""

from pathlib import Path

from matplotlib.cbook import get_sample_data
from PIL import Image
from sklearn.datasets import load_sample_image

from v1circuits import load_image
from v1circuits.analysis.plots.style import PAGE, journal, new_figure
from v1circuits.analysis.saliency.overlay import overlay
from v1circuits.saliency import proto_objects, saliency_map, shifts_of_attention

if __name__ == "__main__":
    with Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)) as portrait:
        photos = [load_image(portrait, colour=True)[:427]]
    photos.append(load_image(load_sample_image("china.jpg")[:, :512], colour=True))
    with journal():
        figure, axes = new_figure(2, 5, size=(1.5 * PAGE, 3.9))
        for row, photo in zip(axes, photos, strict=True):
            rarity, resemblance, itti, entropy = (
                saliency_map(photo, m) for m in ("rarity", "self-resemblance", "itti", "entropy")
            )
            panels = {
                "Image": photo,
                "Rarity (the default)": overlay(photo, rarity),
                "Self-resemblance, proto-objects": overlay(
                    photo, resemblance, proto_objects(resemblance)
                ),
                "Itti, shifts of attention": overlay(
                    photo, itti, None, shifts_of_attention(itti, 200)
                ),
                "Entropy": overlay(photo, entropy),
            }
            for ax, (title, panel) in zip(row, panels.items(), strict=True):
                ax.imshow(panel, interpolation="antialiased")
                ax.set_axis_off()
                if ax in axes[0]:
                    ax.set_title(title)
        figure.savefig(Path(__file__).with_suffix(".jpg"), dpi=150, pil_kwargs={"quality": 88})
