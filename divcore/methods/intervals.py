"""How far an interval reaches on each side of its estimate."""

from typing import Any

import numpy as np
from scipy.special import stdtrit


def standard_errors_wide(confidence: Any, freedom: Any, clusters: Any) -> Any:
    """Student's quantile. Few replicates (`freedom`) or few clusters each limit it; 0 means no limit."""
    limits = np.where(freedom > 0, freedom, np.inf), np.where(clusters > 0, clusters - 1, np.inf)
    return stdtrit(np.minimum(*limits), 0.5 + confidence / 2)
