"""Our two back ends: `medtasks-hf` for generative models, and `medtasks-clip` for dual encoders."""
