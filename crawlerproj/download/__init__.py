"""HTTP on libcurl."""
