"""The SDKs and the local model, each behind `core.calls.Provider`."""
