from .engine import get_shared_engine as get_shared_engine
from .fit_config import FitConfig as FitConfig
from .fitting.pipeline import fit as fit
from .fitting.time_estimate import estimate_fit as estimate_fit
from .installation import get_subspace_path as get_subspace_path
from .installation import get_unavailable_reason as get_unavailable_reason
from .networks.loading import load as load
