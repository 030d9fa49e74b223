"""The exact name of a model."""

import msgspec


class ModelRef(msgspec.Struct, frozen=True, omit_defaults=True):
    """A Hugging Face id with its commit, or an absolute folder with the hash of its files.

    For a model on a server: the server's name for it, with a hash of the address and the options.
    """

    name: str
    revision: str
    on_server: bool = False
    # The rest is for generative models, whose inputs are cut to these sizes. In tokens:
    context: int = 0
    # Zero if it takes no images.
    image_pixels: int = 0
    image_bytes: int = 0

    @property
    def sees(self) -> bool:
        return self.image_pixels > 0

    @property
    def is_local(self) -> bool:
        return self.name.startswith("/") and not self.on_server

    @property
    def exact_name(self) -> str:
        """The name that `pin` resolves to this same revision."""
        return self.name if self.is_local else f"{self.name}@{self.revision}"
