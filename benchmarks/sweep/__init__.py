"""Times everything that reads or writes spans, on small, large and awkward stores."""
