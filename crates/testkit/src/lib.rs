//! Fixtures for Hoodoo's tests.
