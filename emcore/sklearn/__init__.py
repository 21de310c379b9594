"""Estimators for scikit-learn's pipelines and searches. Only this package needs scikit-learn."""

from emcore.sklearn.gaussian_mixture import GaussianMixture
from emcore.sklearn.mixture import Mixture

__all__ = ["GaussianMixture", "Mixture"]
