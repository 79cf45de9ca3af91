"""The jobs that commands, configs and the Python API all run."""
