"""What several methods share, as classes between `Method` and them."""
