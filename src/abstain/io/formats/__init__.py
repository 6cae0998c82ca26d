"""Each file format as a Table: named columns, a batch of rows at a time."""
