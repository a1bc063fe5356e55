"""What all tasks share: declarations, splits, option order, examples, controls, limits and shards."""
