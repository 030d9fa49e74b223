import msgspec

from tidemill import Step

# Their places among ImageNet's classes.
DOGS, CATS = slice(151, 269), slice(281, 286)


class Pets(msgspec.Struct):
    dog: float
    cat: float


class FindPets(Step):
    reads = "pixels"
    image_size = (224, 224)
    default_model = "timm/resnet18.a1_in1k"

    def build(self):
        import timm

        return timm.create_model(f"local-dir:{self.model_folder}", pretrained=True).eval()

    def load(self, device):
        return self.picture_network(self.build, device, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))

    def infer(self, model, batch) -> list[Pets]:
        import numpy as np

        odds = np.exp(model(batch), dtype=float)
        return [Pets(row[DOGS].sum() / row.sum(), row[CATS].sum() / row.sum()) for row in odds]
