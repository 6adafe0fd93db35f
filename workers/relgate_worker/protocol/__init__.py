"""The messages between server and worker. Pure data: pydantic and nothing else."""
