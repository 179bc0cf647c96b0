"""scikit-learn's neighbour estimators on Vicino's indexes, in this process. Only the import changes."""

from vicino.neighbors.predictors import KNeighborsClassifier, KNeighborsRegressor
from vicino.neighbors.unsupervised import KNeighborsTransformer, NearestNeighbors

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "KNeighborsTransformer", "NearestNeighbors"]
