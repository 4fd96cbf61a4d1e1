"""From a fitted method to answers: curves, effects, distributions and scores."""
