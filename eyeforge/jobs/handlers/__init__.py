"""One module for each job type, and the code that they share."""
