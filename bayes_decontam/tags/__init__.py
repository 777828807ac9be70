"""Several tags a row. Each cell is a row of the truth model, with its tag as the slice."""
