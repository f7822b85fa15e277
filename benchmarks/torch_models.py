"""ResNet-50 through the PyTorch front end, with int16 products and checks on, beside PyTorch's CPU kernels."""

import copy

import torch

import xpusim
import xpusim.frontends.torch
from benchmarks.harness import THREADS, Case, compare
from benchmarks.networks import resnet50


def main() -> None:
    torch.set_num_threads(THREADS)
    model, images = resnet50().eval(), torch.randn(8, 3, 224, 224)
    # With the default statistics the signal fades from layer to layer, unlike that of a trained model.
    torch.optim.swa_utils.update_bn([images[:2]], model)
    with xpusim.simulate("r200", threads=THREADS, checks="strict"), torch.no_grad():
        on_device = copy.deepcopy(model).to("xpusim")
        case = Case(
            "ResNet-50, batch 8", lambda: on_device(images.to("xpusim")).cpu(), lambda: model(images), round(1 / 1.3, 2)
        )
        compare([case], rounds=5, calls=2)


if __name__ == "__main__":
    main()
