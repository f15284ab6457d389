"""Tables in files: text, then rows and columns with line numbers, then times, labels and channels."""
