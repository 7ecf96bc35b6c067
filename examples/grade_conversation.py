"""Record a practice call as it happens, then grade it. Run it twice: the second time calls no model.

It needs no key, only the `local` extra.
"""

from pathlib import Path

from evenhand import Checklist, Conversation

checklist = Checklist.load(Path(__file__).with_name("checklist.yaml"))
chat = Conversation(checklist, id="practice-1", judge="local")

script = [
    ("user", "Hello, how are you today? This is Sam."),
    ("assistant", "Fine, Sam. Our deadline is March."),
    ("user", "What budget have you set aside for this?"),
]
for turn, (role, text) in enumerate(script, start=1):
    print(f"{role}: {text}  {chat.add(role, text, turn=turn)}")

print(chat.grade())
print("For the reasons: evenhand explain practice-1")
