"""Users' data: files, their rows, and the cases and chats that the rows hold."""
