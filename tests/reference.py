"""Naive float64 implementations of the kernels. Series are (n_series, n_channels, n_steps)."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from randomnet.neighbours.knn_graph import Graph


def run_branch(series, weights, depth):
    """Return each layer's output, of shape (n_series, n_steps, n_filters).

    A layer is a convolution with "same" padding, ReLU, and a max pool that keeps an unpaired step.
    """
    inputs, outputs = series.transpose(0, 2, 1).astype(float), []
    for _ in range(depth):
        _, length, n_inputs = inputs.shape
        taps, biases, weights = np.split(weights, [24 * n_inputs, 24 * n_inputs + 8])
        taps, padded = taps.reshape(3, -1, 8), np.pad(inputs, ((0, 0), (1, 1), (0, 0)))
        convolved = sum(padded[:, i : i + length] @ taps[i] for i in range(3)) + biases
        activations = np.maximum(convolved, 0)
        pooled = [activations[:, i : i + 2].max(axis=1) for i in range(0, length, 2)]
        inputs = np.stack(pooled, axis=1)
        outputs.append(inputs)
    return outputs


def run_lstm(series, cell, n_steps):
    n_series, _, length = series.shape
    padded = np.pad(series, ((0, 0), (0, 0), (0, -length % n_steps))).astype(float)
    windows = padded.transpose(0, 2, 1).reshape(n_series, n_steps, -1)
    hidden = cell_state = np.zeros((n_series, 8))
    for step in range(n_steps):
        gates = [gate[0] + windows[:, step] @ gate[1 : 1 + windows.shape[2]] for gate in cell]
        if step:
            gates = [total + hidden @ gate[-8:] for total, gate in zip(gates, cell, strict=True)]
            cell_state = cell_state * expit(gates[3])
        cell_state = cell_state + expit(gates[0]) * np.tanh(gates[1])
        hidden = expit(gates[2]) * np.tanh(cell_state)
    return hidden


def count_exceedances(series, filters):
    length = series.shape[2]
    padded = np.pad(series, ((0, 0), (0, 0), (length + 8, length + 8))).astype(float)
    edges = np.arange(filters.n_windows + 1) * length // filters.n_windows
    counts = []
    for lags, channels, thresholds in zip(
        filters.lags, filters.channels, filters.thresholds, strict=True
    ):
        taps = zip([1, 1, 1, -1, -1, -1], channels, lags + length + 8, strict=True)
        response = sum(sign * padded[:, channel, i : i + length] for sign, channel, i in taps)
        for window in np.split(response, edges[1:-1], axis=1):
            counts += [(window > threshold).sum(axis=1) for threshold in thresholds]
    return np.array(counts).T


def compute_squared_distances(queries, references):
    return ((queries[:, None].astype(float) - references) ** 2).sum(axis=2)


def run_kmeans(points, draws):
    """Run greedy k-means++ from the uniform ``draws``, then Lloyd's algorithm to convergence."""
    centres = points[[int(draws[0, 0] * len(points))]].astype(float)
    for row in draws[1:]:
        cumulative = np.cumsum(compute_squared_distances(points, centres).min(axis=1))
        indices = np.searchsorted(cumulative, row * cumulative[-1], side="right")
        centres = min(
            (np.vstack([centres, points[index]]) for index in indices),
            key=lambda candidate: compute_squared_distances(points, candidate).min(axis=1).sum(),
        )
    labels = None
    while True:
        nearest = compute_squared_distances(points, centres).argmin(axis=1)
        if np.array_equal(nearest, labels):
            return labels, centres
        labels = nearest
        centres = np.array([points[labels == k].mean(axis=0) for k in range(len(draws))])


def impute_from_templates(series, templates):
    """Fill the NaN of one series with the nearest templates' mean plus its mirrored residuals."""
    distances = np.nansum((templates - series) ** 2, axis=(1, 2))
    expected = templates[distances <= 1.5 * distances.min()].mean(axis=0)
    imputed, steps = np.where(np.isnan(series), expected, series), np.arange(series.shape[1])
    for channel, residuals in enumerate(series - expected):
        present = steps[~np.isnan(residuals)]
        if not len(present):
            continue
        interpolated = np.interp(steps, present, residuals[present])
        for step in steps[np.isnan(residuals)]:
            before, after = present[present < step][-1:], present[present > step][:1]
            mirrored = np.clip([*(2 * before + 1 - step), *(2 * after - 1 - step)], 0, steps[-1])
            imputed[channel, step] += np.interp(step, [*before, *after], interpolated[mirrored])
    return imputed


def to_graph(dense):
    matrix = csr_array(np.asarray(dense, np.float32))
    return Graph(matrix.indptr, matrix.indices, matrix.data)


def to_dense(graph):
    return csr_array((graph.weights, graph.columns, graph.row_offsets), (len(graph),) * 2).toarray()
