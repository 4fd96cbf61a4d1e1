"""What a fitted generator is, how it draws, and its stored form."""
