"""What an answer rests on: bounds, checks that can refute the instrument, and sensitivity to its flaws."""
