"""What a run keeps on disk, in SQLite."""
