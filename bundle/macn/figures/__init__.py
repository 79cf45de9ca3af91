"""Pictures of pairs, mistakes and comparisons, drawn with Matplotlib."""
