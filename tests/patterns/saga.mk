# Tests of the saga engine, and its examples.
