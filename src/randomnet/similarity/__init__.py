"""The similarities: each fits an encoder whose features are compared by Euclidean distance."""
