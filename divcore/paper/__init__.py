"""The experiments of the DIV paper: published figures, scores on the authors' test files, and verdicts."""
