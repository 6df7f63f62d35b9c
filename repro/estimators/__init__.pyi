from ._kernel import KernelFlowRegressor as KernelFlowRegressor
from ._kernel import KernelRidgeRegressor as KernelRidgeRegressor
from ._kernel import MinNormRegressor as MinNormRegressor
from ._network import WideNetworkClassifier as WideNetworkClassifier
from ._network import WideNetworkRegressor as WideNetworkRegressor
from ._spiky import SpikySmoothRegressor as SpikySmoothRegressor
from ._spiky_network import SpikyNetworkClassifier as SpikyNetworkClassifier
from ._spiky_network import SpikyNetworkRegressor as SpikyNetworkRegressor
