from ._fit import Fit as Fit
from ._gram import _gram_diagonal as _gram_diagonal
from ._gram import _gram_product as _gram_product
from ._risk import excess_risk as excess_risk
from ._selection import _choose as _choose
from ._solve import gradient_flow as gradient_flow
from ._solve import interpolate as interpolate
from ._solve import ridge as ridge
