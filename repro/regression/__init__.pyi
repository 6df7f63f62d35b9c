from ._fit import Fit as Fit
from ._risk import excess_risk as excess_risk
from ._solve import gradient_flow as gradient_flow
from ._solve import interpolate as interpolate
from ._solve import ridge as ridge
