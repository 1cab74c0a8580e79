"""A spare: a resumed snapshot that starts the GPU ahead of a run."""
