"""A two-parameter grid of k-nearest-neighbour classifiers, on scikit-learn's wine data."""

from sklearn.datasets import load_wine
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv

X, y = load_wine(return_X_y=True)


def neighbours(k, weights):
    knn = KNeighborsClassifier(k, weights=weights)
    return Pipeline([("scale", StandardScaler()), ("knn", knn)])


grid = bcv.family(neighbours, {"k": [61, 31, 15, 9, 5], "weights": ["uniform", "distance"]})
models = {"knn": grid, "nested": bcv.Select(grid)}
result = bcv.compare(models, X, y, cv=bcv.Folds(5, repeats=3), metrics="error_rate")

print("Brier score", result.curve()["mse"].unstack().round(3), sep="\n")
print(result.choice_shares().round(2))
print(f"Nested error rate: {result.table.error_rate['nested', 'kfold']:.3f}")
result.plot.heatmap().figure.savefig("knn_grid.png")
