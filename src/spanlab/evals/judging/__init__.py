"""The model judge: what it is shown, what it is asked, and how its answer is read."""
