"""Images as a model can take them: scaled down, or with a note in their place."""

import base64
import io
from collections.abc import Collection
from dataclasses import replace

import anyio.to_thread

from ...protocol.media import IMAGE_BYTES
from .port import AssistantTurn, Image, ModelRequest, Turn
from .profiles import Profile

_MANY = 20
BLIND = "this model cannot see images"
_REFUSED = "the provider refused it, so this model cannot see images, or not this one"


def without_images(request: ModelRequest, why: str, only: Collection[str] | None = None) -> ModelRequest:
    """Put a note in place of each image, or only of those with these hashes."""

    def told(turn: Turn) -> Turn:
        if isinstance(turn, AssistantTurn) or not turn.images:
            return turn
        gone = [image for image in turn.images if only is None or image.artifact.sha256 in only]
        notes = (
            f"[Axl] The image {image.artifact.address} is not shown: {why}. Do not guess at what it shows."
            for image in gone
        )
        kept = tuple(image for image in turn.images if image not in gone)
        return replace(turn, text="\n\n".join([turn.text, *notes]), images=kept)

    return replace(request, turns=tuple(map(told, request.turns)))


def images_in(request: ModelRequest) -> list[set[str]]:
    """The hashes of the images, for each turn that has any."""
    if request.text_only:
        return []
    turns = (turn for turn in request.turns if not isinstance(turn, AssistantTurn) and turn.images)
    return [{image.artifact.sha256 for image in turn.images} for turn in turns]


class ImageScaler:
    """Scales images down to a longest side. It remembers those of the last request."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._edge = profile, profile.image_edge
        self._scaled: dict[Image, Image] = {}

    async def scaled(self, request: ModelRequest) -> ModelRequest:
        earlier, self._scaled = self._scaled, {}
        if request.text_only:
            return request
        count = sum(len(turn.images) for turn in request.turns if not isinstance(turn, AssistantTurn))
        edge = self._profile.many_images_edge if count > _MANY else self._profile.image_edge
        if edge != self._edge:
            earlier, self._edge = {}, edge
        turns: list[Turn] = []
        for turn in request.turns:
            if not isinstance(turn, AssistantTurn) and turn.images:
                for image in turn.images:
                    self._scaled[image] = earlier.get(image) or await anyio.to_thread.run_sync(
                        self._scale, image
                    )
                turn = replace(turn, images=tuple(self._scaled[image] for image in turn.images))
            turns.append(turn)
        return replace(request, turns=tuple(turns))

    def _scale(self, image: Image) -> Image:
        import PIL.Image
        import PIL.ImageOps

        data, out = base64.b64decode(image.url.partition(",")[2]), io.BytesIO()
        try:
            with PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as picture:
                if max(picture.size) <= self._edge:
                    return image
                kind = "jpeg" if picture.format in ("JPEG", "MPO") else "png"
                smaller = PIL.ImageOps.exif_transpose(picture).convert("RGB" if kind == "jpeg" else "RGBA")
                smaller.thumbnail((self._edge, self._edge))
                smaller.save(out, kind)
                if out.tell() > IMAGE_BYTES:
                    kind, out = "jpeg", io.BytesIO()
                    smaller.convert("RGB").save(out, kind)
        except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
            # The provider judges it, and if it refuses, the model is told.
            return image
        return replace(image, url=f"data:image/{kind};base64,{base64.b64encode(out.getvalue()).decode()}")


class RefusedImages:
    """Works out which images a provider refuses, as it does not say. The latest are given up last."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._refused: set[str] = set()

    def spare(self, request: ModelRequest) -> ModelRequest:
        return without_images(request, _REFUSED, self._refused) if self._refused else request

    def taken(self, request: ModelRequest) -> None:
        self._taken.update(*images_in(request))

    def refused(self, request: ModelRequest) -> None:
        turns = images_in(request)
        every = set[str]().union(*turns)
        untried = every - self._taken
        self._refused |= (untried - turns[-1]) or untried or every
