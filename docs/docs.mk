# The manual and its man pages.
