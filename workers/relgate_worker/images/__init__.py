"""relgate's own images, built on first use."""

from relgate_worker.images.build import ensure_image
from relgate_worker.images.recipe import BUILT_IN_IMAGES

__all__ = ["BUILT_IN_IMAGES", "ensure_image"]
