# The code in the manual.
