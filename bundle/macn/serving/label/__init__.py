"""MONAI Label's app folder: it looks for the app in main.py."""
