"""The questions that imports have asked of the world outside the process. The preparer adds the answers."""

from __future__ import annotations

from glowplug._agent.preload.graph import Obstacle
from glowplug._agent.protocol import Fact, Guard, Question
from glowplug._agent.system import package_of

AWAITS_GPU = "it asks about the GPU, and there was none where its snapshot was built"


class Guards:
    def __init__(self, is_before_gpu: bool) -> None:
        self.is_before_gpu = is_before_gpu
        self._by_question: dict[tuple[Question, str], Guard] = {}
        self.secret: Guard | None = None

    def add(self, question: Question, subject: str, module: str) -> None:
        self._by_question.setdefault((question, subject), Guard(question, subject, module))

    def take_back(self, question: Question, subject: str, module: str) -> None:
        if self._by_question.get((question, subject)) == Guard(question, subject, module):
            del self._by_question[question, subject]

    def ask_about_gpus(self, module: str) -> None:
        if self.is_before_gpu:
            raise Obstacle(AWAITS_GPU)
        self.add(Question.machine, str(Fact.gpus), module)

    def note_secret(self, question: Question, subject: str, module: str) -> None:
        self.secret = self.secret or Guard(question, subject, module)

    def variables_asked_by(self, packages: set[str]) -> list[str]:
        guards = self._by_question.values()
        return [
            each.subject
            for each in guards
            if each.question == Question.variable and package_of(each.module) in packages
        ]

    def all(self) -> list[Guard]:
        asked = self._by_question
        return [
            guard
            for (question, subject), guard in asked.items()
            if question != Question.presence or (Question.content, subject) not in asked
        ]
