# The outbox and its relay, with their tests.
