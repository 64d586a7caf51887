"""The parts of the `urls` spider, from a line of the list to its row."""
