from ._alexnet import AlexNet as AlexNet
from ._stopping import t_label as t_label
from ._stopping import t_loss as t_loss
from ._stopping import t_opt as t_opt
