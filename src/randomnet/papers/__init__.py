"""The two papers' methods: the classic ensemble, the LSTM and unbalanced k-means."""
