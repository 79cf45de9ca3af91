"""Local servers: the review page, and the MONAI Label app."""
