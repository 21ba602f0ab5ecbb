"""These data sets need no file: scikit-learn's digits, and generated structural breaks."""
