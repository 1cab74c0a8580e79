"""The questions that imports have asked of the world outside the process. The preparer adds the answers."""

from __future__ import annotations

from glowplug._agent.protocol import Guard, Question


class Guards:
    def __init__(self) -> None:
        self._by_question: dict[tuple[Question, str], Guard] = {}
        self.secret: Guard | None = None

    def add(self, question: Question, subject: str, module: str) -> None:
        self._by_question.setdefault((question, subject), Guard(question, subject, module))

    def note_secret(self, question: Question, subject: str, module: str) -> None:
        self.secret = self.secret or Guard(question, subject, module)

    def all(self) -> list[Guard]:
        asked = self._by_question
        return [
            guard
            for (question, subject), guard in asked.items()
            if question != Question.presence or (Question.content, subject) not in asked
        ]
