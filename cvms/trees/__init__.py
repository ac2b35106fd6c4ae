"""Boosted trees for the default blend: grown by scikit-learn, kept as plain arrays."""

from cvms.trees._boosted import BoostedTrees, TreesClassifier, TreesRegressor
from cvms.trees._forest import Forest

__all__ = ["BoostedTrees", "Forest", "TreesClassifier", "TreesRegressor"]
