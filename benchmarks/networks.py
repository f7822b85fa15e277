"""Well-known architectures, with random weights."""

from torch import nn


def conv_norm(inputs, outputs, size, stride=1, groups=1):
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


class Residual(nn.Module):
    def __init__(self, layers, shortcut=()):
        super().__init__()
        self.layers, self.shortcut = nn.Sequential(*layers), nn.Sequential(*shortcut)

    def forward(self, x):
        result = self.layers(x)
        result += self.shortcut(x)
        return result


def classifier(width, classes):
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes)]


def resnet18(classes=10):
    layers, inputs = [*conv_norm(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // inputs
        block = [*conv_norm(inputs, width, 3, stride), nn.ReLU(True), *conv_norm(width, width, 3)]
        layers += Residual(block, conv_norm(inputs, width, 1, stride) if stride > 1 else ()), nn.ReLU(True)
        inputs = width
    return nn.Sequential(*layers, *classifier(512, classes))


def resnet50():
    layers, inputs = [*conv_norm(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for width, repeats, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for stride in (first_stride, *[1] * (repeats - 1)):
            block = [*conv_norm(inputs, width, 1), nn.ReLU(True), *conv_norm(width, width, 3, stride), nn.ReLU(True)]
            shortcut = () if inputs == width * 4 else conv_norm(inputs, width * 4, 1, stride)
            layers += Residual(block + conv_norm(width, width * 4, 1), shortcut), nn.ReLU(True)
            inputs = width * 4
    return nn.Sequential(*layers, *classifier(2048, 1000))


def mobilenet_v2():
    layers, inputs = [*conv_norm(3, 32, 3, 2), nn.ReLU6(True)], 32
    stages = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)
    for expansion, width, repeats, first_stride in stages:
        for stride in (first_stride, *[1] * (repeats - 1)):
            hidden = inputs * expansion
            block = [*conv_norm(inputs, hidden, 1), nn.ReLU6(True)] if expansion > 1 else []
            block += *conv_norm(hidden, hidden, 3, stride, hidden), nn.ReLU6(True), *conv_norm(hidden, width, 1)
            layers += [Residual(block)] if inputs == width else block
            inputs = width
    return nn.Sequential(*layers, *conv_norm(320, 1280, 1), nn.ReLU6(True), *classifier(1280, 1000))


def dcgan(width=16):
    """The generator, from 100 values to a 64x64 image, and the discriminator."""
    widths = [width * 8, width * 4, width * 2, width]
    generator, discriminator = [], [nn.Conv2d(3, width, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, True)]
    for inputs, outputs in zip([100, *widths], widths):
        stride_and_padding = (2, 1) if generator else (1, 0)
        up = nn.ConvTranspose2d(inputs, outputs, 4, *stride_and_padding, bias=False)
        generator += up, nn.BatchNorm2d(outputs), nn.ReLU(True)
    for inputs in widths[:0:-1]:
        down = nn.Conv2d(inputs, inputs * 2, 4, 2, 1, bias=False)
        discriminator += down, nn.BatchNorm2d(inputs * 2), nn.LeakyReLU(0.2, True)
    return (
        nn.Sequential(*generator, nn.ConvTranspose2d(width, 3, 4, 2, 1, bias=False), nn.Tanh()),
        nn.Sequential(*discriminator, nn.Conv2d(widths[0], 1, 4, bias=False), nn.Sigmoid(), nn.Flatten(0)),
    )
