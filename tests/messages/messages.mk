# Whole-system tests of messages, and their examples.
