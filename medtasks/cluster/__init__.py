"""`medtasks launch`: a run as shards, on Slurm or in local processes, merged into an ordinary run."""
