"""CrossMed's results across runs: the targets' runs as one, and the tables that compare conditions."""
