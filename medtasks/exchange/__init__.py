"""What goes out and comes back: exports, predictions and submissions."""
