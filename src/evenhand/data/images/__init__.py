"""Users' images: opening and checking them (`opening`), and taking them out of a case's values (`attachments`)."""
