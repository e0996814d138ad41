"""scikit-learn's estimators, on lanefold's operators. docs/front-ends.md lists the differences."""

from lanefold.sklearn._neighbours import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)

__all__ = ["KNeighborsTransformer", "NearestNeighbors", "RadiusNeighborsTransformer"]

# Pickles name a class by its module, so they get the one that stays.
for _name in __all__:
    globals()[_name].__module__ = __name__
