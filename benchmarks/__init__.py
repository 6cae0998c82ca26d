"""Speed, memory and power, each beside a peer in the same run: `python -m benchmarks.NAME`."""
