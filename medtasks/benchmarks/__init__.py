"""The hooks of each benchmark, and the pipeline that turns them into items."""
