"""Classifies handwritten digits by a vote of their nearest neighbours, checked by scikit-learn."""

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

import lanefold as lf

Labels = NDArray[np.int64]

NEIGHBOURS = 3


def vote(labels: Labels) -> Labels:
    """The commonest digit in each row, and the lowest of them in a draw."""
    winners: Labels = (labels[..., None] == np.arange(10)).sum(axis=1).argmax(axis=1)
    return winners


def main() -> None:
    images, digits = load_digits(return_X_y=True)
    known, unknown, labels, answers = train_test_split(images, digits, random_state=0)

    _, index = lf.knn(known, known, NEIGHBOURS, exclude_self=True)
    print(f"Leaving one out of {len(known):,}: {np.mean(vote(labels[index]) == labels):.1%} right")

    distances, index = lf.knn(unknown, known, NEIGHBOURS + 1)
    predicted = vote(labels[index[:, :NEIGHBOURS]])
    print(f"On {len(unknown)} unseen digits: {np.mean(predicted == answers):.1%} right")

    reference = KNeighborsClassifier(NEIGHBOURS).fit(known, labels)
    np.testing.assert_allclose(distances[:, :-1], reference.kneighbors(unknown)[0], rtol=1e-10)
    # Where the last neighbour ties with the next, scikit-learn may choose either.
    clear = distances[:, -2] < distances[:, -1]
    np.testing.assert_array_equal(predicted[clear], reference.predict(unknown[clear]))
    print(f"All distances, and the {clear.sum()} votes without a tie, match scikit-learn")


if __name__ == "__main__":
    main()
