"""Where paths meet: branches, loops, and the values that pass through them."""
