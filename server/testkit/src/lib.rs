//! Starts servers and talks to them, for tests.
