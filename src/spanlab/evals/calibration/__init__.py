"""People's labels, and a judge measured against them."""
