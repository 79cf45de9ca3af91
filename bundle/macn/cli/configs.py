from macn.files import CONFIGS


def configs() -> None:
    """Print the folder of the bundle's configs, for use with `python -m monai.bundle`."""
    print(CONFIGS)
