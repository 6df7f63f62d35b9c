from ._overfitting import OverfittingReport as OverfittingReport
from ._overfitting import overfitting as overfitting
from ._page import _page as _page
from ._report import _PAGE_OPENING as _PAGE_OPENING
from ._spectrum import SpectrumReport as SpectrumReport
from ._spectrum import spectrum as spectrum
from ._table import _read_table as _read_table
