"""Tests in which real Hudi, and other engines, judge what hoodoo writes. See docs/testing.md."""
