"""The CIFAR-10 ResNets of He et al., "Deep Residual Learning for Image Recognition", for `abstain infer`.

The layers are named as in Yerlan Idelbayev's published weights, which take 32 px images with ImageNet's
mean and std.
"""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn import functional


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.stride, self.added = outputs // inputs, (outputs - inputs) // 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, self.stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_()))
        if self.added:  # The shortcut has no weights: every second pixel, and zeros for the new channels.
            maps = functional.pad(maps[:, :, ::2, ::2], (0, 0, 0, 0, self.added, self.added))
        return (change + maps).relu_()


def _resnet(blocks: int) -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(3, 16, 3, padding=1, bias=False), bn1=nn.BatchNorm2d(16), relu=nn.ReLU(inplace=True)
    )
    for number, (inputs, width) in enumerate(((16, 16), (16, 32), (32, 64)), 1):
        layers[f"layer{number}"] = nn.Sequential(
            *(_Block(width if at else inputs, width) for at in range(blocks))
        )
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), linear=nn.Linear(64, 10))
    return nn.Sequential(layers)


def resnet20() -> nn.Module:
    return _resnet(3)


def resnet32() -> nn.Module:
    return _resnet(5)


def resnet44() -> nn.Module:
    return _resnet(7)


def resnet56() -> nn.Module:
    return _resnet(9)
