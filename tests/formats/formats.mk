# Samples of each stored format.
