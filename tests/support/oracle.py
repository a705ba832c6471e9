"""Every formula in plain float64, with whole matrices and explicit inverses."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, expm
from scipy.spatial.distance import cdist
from scipy.special import softmax

from tfr_dist.kernels import Custom, Gaussian, Linear, Polynomial
from tfr_dist.methods.tfr.strong import StrongRule


def distances(left, right):
    return cdist(left, right, "sqeuclidean")


def kernel_values(kernel, new, training):
    if kernel.columns is not None:
        new, training = new[:, list(kernel.columns)], training[:, list(kernel.columns)]
    match kernel:
        case Linear():
            return new @ training.T
        case Gaussian():
            unit = distances(training, training).mean() / 2 if kernel.relative else 1
            return np.exp(-distances(new, training) / (2 * kernel.width**2 * unit))
        case Polynomial():
            return (kernel.offset + new @ training.T) ** kernel.degree
        case Custom():
            return kernel.function(new, training)
    raise NotImplementedError(f"The oracle has no formula for {kernel}.")


def centred_kernel(kernel, new, training):
    """Centred over the training rows, and scaled so that their diagonal has mean 1."""
    own = kernel_values(kernel, training, training)
    centring = np.eye(len(own)) - 1 / len(own)
    scale = np.trace(centring @ own @ centring) / len(own)
    return (kernel_values(kernel, new, training) - own.mean(axis=0)) @ centring / scale


def centred_kernels(kernels, new, training):
    return np.array([centred_kernel(kernel, new, training) for kernel in kernels])


def mix(weights, matrices):
    return np.tensordot(weights, matrices, axes=1)


def neighbours(rows, count):
    """Whether each column is among a row's nearest. Empty rows have none, and are nobody's."""
    apart = distances(rows, rows)
    empty = ~rows.any(axis=1)
    apart[empty] = apart[:, empty] = np.inf
    np.fill_diagonal(apart, np.inf)
    return (apart.argsort(axis=1).argsort(axis=1) < count) & np.isfinite(apart)


def laplacian(rows, edges, squared_width=None):
    apart = distances(rows, rows)
    weights = edges * np.exp(-apart / (2 * (squared_width or apart[edges].mean())))
    weights = np.maximum(weights, weights.T)
    degrees = weights.sum(axis=1)
    scale = np.diag([degree**-0.5 if degree else 0 for degree in degrees])
    return scale @ (np.diag(degrees) - weights) @ scale


def graph_weight(source, labels, count=5):
    agreement = (labels[:, None] == labels)[neighbours(source, count)].mean()
    chance = ((np.bincount(labels) / len(labels)) ** 2).sum()
    return 2 * max(0, (agreement - chance) / (1 - chance)) ** 4


def nearest_label(rows, labelled, labels):
    return labels[distances(rows, labelled).argmin(axis=1)]


class Problem:
    """TFR. A `matching` is the matrix E."""

    def __init__(self, source, labels, target, kernels, alpha=1.0, mmd_weight=10.0, gamma=None):
        self.labels, self.kernels, self.mmd_weight = labels, kernels, mmd_weight
        self.n1, self.n2, self.c = len(source), len(target), labels.max() + 1
        self.rows = np.vstack([source, target])
        self.size, self.mu = len(self.rows), alpha / self.n1
        self.basis = centred_kernels(kernels, self.rows, self.rows)
        self.gamma = graph_weight(source, labels) if gamma is None else gamma
        graph = self.gamma / self.n2 * laplacian(target, neighbours(target, 5))
        self.smoothness = block_diag(np.zeros((self.n1, self.n1)), graph)
        self.w = np.r_[1 / (self.c * np.bincount(labels)[labels]), np.zeros(self.n2)]
        self.Y = np.vstack([np.eye(self.c)[labels] - 1 / self.c, np.zeros((self.n2, self.c))])

    def no_matching(self):
        return np.zeros((self.size, 0))

    def domain_matching(self):
        return np.r_[self.w[: self.n1], np.full(self.n2, -1 / self.n2)][:, None]

    def class_matching(self, target_labels, sureness=1):
        pairs = [(self.labels == k, sureness * (target_labels == k)) for k in np.unique(target_labels)]
        return np.column_stack([np.r_[s / s.sum(), t / -t.sum()] for s, t in pairs]) / np.sqrt(self.c)

    def kernel(self, weights):
        return mix(weights, self.basis) + 1

    def new_row_kernel(self, weights, new):
        return mix(weights, centred_kernels(self.kernels, new, self.rows)) + 1

    def loss(self, weights, matching, coefficients):
        scores = self.kernel(weights) @ coefficients
        return (
            self.w @ ((scores - self.Y) ** 2).sum(axis=1)
            + np.trace(scores.T @ self.smoothness @ scores)
            + self.mmd_weight * ((matching.T @ scores) ** 2).sum()
            + self.mu * np.trace(coefficients.T @ scores)
        )

    def coefficients(self, weights, matching):
        M = np.diag(self.w) + self.smoothness + self.mmd_weight * matching @ matching.T
        system = M @ self.kernel(weights) + self.mu * np.eye(self.size)
        return np.linalg.solve(system, self.w[:, None] * self.Y)

    def scores(self, weights, matching):
        return self.kernel(weights) @ self.coefficients(weights, matching)

    def value(self, weights, matching):
        return self.loss(weights, matching, self.coefficients(weights, matching))

    def gradient(self, weights, matching):
        U = self.coefficients(weights, matching)
        return np.array([-self.mu * np.trace(U.T @ K @ U) for K in self.basis])

    def gap(self, weights, matching):
        gradient = self.gradient(weights, matching)
        return (weights @ gradient - gradient.min()) / self.value(weights, matching)

    def last_matching(self, weights):
        """The E at which the labelling rounds end. test_labelling.py checks the rule that labels."""
        homophily = (graph_weight(self.rows[: self.n1], self.labels) / 2) ** 0.25
        rule = StrongRule(None, homophily, None, np.ones(self.n2, bool))
        halfway = self.scores(weights, self.no_matching()) + self.scores(weights, self.domain_matching())
        now = rule.label(halfway[self.n1 :] / 2)
        for _ in range(10):
            matching = self.class_matching(now.labels, now.weights)
            previous, now = now, rule.label(self.scores(weights, matching)[self.n1 :])
            if np.mean(previous.labels != now.labels) < 0.001:
                break
        return matching

    def cautious_scores(self, weights, temperature, bias):
        """Of the target. Each row is told by a ridge regression that is truly fitted without it."""
        K = self.kernel(weights)
        start = (
            K @ np.linalg.solve(self.w[:, None] * K + self.mu * np.eye(self.size), self.w[:, None] * self.Y)
        )[self.n1 :]
        centring = np.eye(self.n2) - 1 / self.n2
        own, scores = centring @ K[self.n1 :, self.n1 :] @ centring + 1, start
        for _ in range(3):
            soft, told = softmax((scores + bias) / temperature, axis=1) - 1 / self.c, []
            for others in ~np.eye(self.n2, dtype=bool):
                system = own[np.ix_(others, others)] + np.eye(self.n2 - 1)
                told.append(own[~others, others] @ np.linalg.solve(system, soft[others]))
            told = centring @ np.array(told)
            told *= start.std(axis=0) / told.std(axis=0)
            told -= told.mean(axis=1, keepdims=True)
            if scores is start:
                slopes = [
                    np.cov(one, other)[0, 1] / other.var(ddof=1)
                    for one, other in zip(told.T, start.T, strict=True)
                ]
            moved = np.clip(0.6 * np.array(slopes), 0, 0.5) * (told - centring @ start)
            scores = start + moved - moved.mean(axis=1, keepdims=True)
        return scores

    def metric_embedding(self, weights, n_components, new):
        K, E = self.kernel(weights), self.domain_matching()
        same_class = self.labels[:, None] == self.labels
        scatter = (np.eye(self.n1) - same_class / same_class.sum(axis=0)) / self.n1
        M0 = block_diag(scatter, np.zeros((self.n2, self.n2))) + self.smoothness + self.mmd_weight * E @ E.T
        A = np.linalg.pinv(K @ M0 @ K + 10 * self.mu * K, rcond=1e-12, hermitian=True)
        values, vectors = np.linalg.eigh(K @ A @ K)
        constant = np.abs(vectors.sum(axis=0)).argmax()
        kept = [at for at in np.argsort(-values) if at != constant][:n_components]
        features = self.new_row_kernel(weights, new) @ A @ K @ vectors[:, kept] / np.sqrt(values[kept])
        return features / np.linalg.norm(features, axis=1, keepdims=True)


def reduced_gradient(weights, gradient):
    """Equation 16."""
    largest = weights.argmax()
    direction = np.zeros(len(weights))
    for m in range(len(weights)):
        if m != largest and (weights[m] > 0 or gradient[m] < gradient[largest]):
            direction[m] = gradient[largest] - gradient[m]
    direction[largest] = -direction.sum()
    return direction


@dataclass
class Paper:
    """The published method."""

    source: np.ndarray
    labels: np.ndarray
    target: np.ndarray
    kernels: list
    mmd_weight: float = 1.0
    diffusion: float = 1.0
    edge_width: float = 1.0
    n_neighbors: int = 3
    ridge: float = 0.0
    jitter: float = 0.0

    def __post_init__(self):
        self.n1, n2 = len(self.source), len(self.target)
        self.rows = np.vstack([self.source, self.target])
        self.basis = np.array([kernel_values(kernel, self.rows, self.rows) for kernel in self.kernels])
        same_class = (self.labels[:, None] == self.labels) & ~np.eye(self.n1, dtype=bool)
        self.laplacians = (
            laplacian(self.source, same_class, self.edge_width**2),
            laplacian(self.target, neighbours(self.target, self.n_neighbors), self.edge_width**2),
        )
        e = np.r_[np.full(self.n1, 1 / self.n1), np.full(n2, -1 / n2)]
        self.B = block_diag(*(expm(self.diffusion**2 / 2 * L) for L in self.laplacians))
        self.B += self.mmd_weight * np.outer(e, e)

    def kernel(self, weights):
        K = mix(weights, self.basis)
        return K + self.jitter * K.diagonal().mean() * np.eye(len(K))

    def A(self, K):
        """Equation 14."""
        return 2 * np.linalg.inv(K @ self.B @ K + self.ridge * np.eye(len(K)))

    def F(self, K, A):
        G, s, t = K @ A @ K, slice(self.n1), slice(self.n1, None)
        return np.trace(self.B @ G) - np.linalg.slogdet(G[s, s])[1] - np.linalg.slogdet(G[t, t])[1]

    def gradient(self, K):
        """Equation 15."""
        A, s, t = self.A(K), slice(self.n1), slice(self.n1, None)
        G = K @ A @ K
        slope = self.B - block_diag(np.linalg.inv(G[s, s]), np.linalg.inv(G[t, t]))
        return np.array([np.trace(slope @ (Km @ A @ K + K @ A @ Km)) for Km in self.basis])

    def step(self, weights):
        """Halves the longest step until F(., A*) falls. None if d would move by under 0.001."""
        K = self.kernel(weights)
        A, gradient = self.A(K), self.gradient(K)
        direction = reduced_gradient(weights, gradient)
        if not direction.any():
            return None
        change = direction * min(weights[direction < 0] / -direction[direction < 0])
        while self.F(K + mix(change, self.basis), A) > self.F(K, A) + 1e-4 * change @ gradient:
            change /= 2
            if np.abs(change).max() < 1e-3:
                return None
        return np.where(weights + change < 1e-12, 0, weights + change)

    def path(self, weights, max_iter):
        """Algorithm 1's weights at each iteration."""
        path = [weights]
        while len(path) <= max_iter and (weights := self.step(weights)) is not None:
            path.append(weights)
        return path

    def embedding(self, weights, new):
        """Equation 8, up to a rotation."""
        values = mix(weights, [kernel_values(kernel, new, self.rows) for kernel in self.kernels])
        return values @ np.linalg.cholesky(self.A(self.kernel(weights)))


def central_differences(function, point, step=1e-5):
    """The derivative along each axis, in the first index."""
    steps = step * np.eye(len(point))
    return np.array([(function(point + h) - function(point - h)) / (2 * step) for h in steps])
