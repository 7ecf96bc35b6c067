"""Chat messages and tool calls, in the shapes that APIs and logs give them."""
