"""The collection of series: its time axis, storage, resampling, statistics and matching."""
