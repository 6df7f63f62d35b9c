from ._cifar import Cifar10 as Cifar10
from ._cifar import load_cifar10 as load_cifar10
from ._synthetic import corrupt_labels as corrupt_labels
from ._synthetic import cube_octants as cube_octants
from ._synthetic import haas_points as haas_points
from ._synthetic import sphere as sphere
