"""What recency gains, and how models age."""
