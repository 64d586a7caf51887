"""The `urls` spider, and any of your own."""
