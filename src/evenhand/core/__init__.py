"""The values, errors and settings that every other package builds on."""
