"""Plays a scenario: first its history, at speed on a held clock, and then in real time."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from sbconsole.amqp.values import MalformedError
from sbconsole.sandbox.apps import AppResource, AppTask
from sbconsole.sandbox.broker import BrokerError
from sbconsole.sandbox.cloud import Cloud, unknown
from sbconsole.sandbox.control import FAULTS, SandboxError
from sbconsole.sandbox.monitor.logs import LoggedCall
from sbconsole.sandbox.resources import RESOURCE_TYPE
from sbconsole.sandbox.scenarios.applications import (
    Consumer,
    Producer,
    ServingFile,
    SessionConsumer,
)
from sbconsole.sandbox.scenarios.build import at_key
from sbconsole.sandbox.scenarios.format import Scenario
from sbconsole.sandbox.scenarios.groups import ScenarioTask, deploy, provision

HISTORY_STEP_SECONDS = 20
DEPLOYER = "deploy@contoso.example"


class Traffic:
    """Runs a scenario's producers, consumers, tasks and faults."""

    def __init__(self, cloud: Cloud, scenario: Scenario, directory: Path) -> None:
        beginning = -scenario.history_seconds
        self._cloud = cloud
        self._beginning = beginning
        self._zero = cloud.clock() - beginning
        self._faults = sorted(scenario.faults, key=lambda fault: fault.start)
        files = {group.name: ServingFile(directory, group) for group in scenario.groups}
        followed = {consumer.follows for consumer in scenario.consumers}
        self.serving_files = {name: file.path for name, file in files.items() if name in followed}
        # Producers go last, so that a reading between two steps finds messages in flight.
        self._actors: list[Callable[[float], None]] = []
        for index, session in enumerate(scenario.sessions):
            with at_key(f"sessions[{index}]"):
                self._actors.append(SessionConsumer(cloud, session).step)
        for index, consumer in enumerate(scenario.consumers):
            with at_key(f"consumers[{index}]"):
                self._actors.append(Consumer(cloud, consumer, beginning, files).step)
        for index, group in enumerate(scenario.groups):
            with at_key(f"groups[{index}]"):
                tasks = provision(cloud, group)
                app = deploy(cloud, group, tasks)
            if app:
                self._actors += (
                    partial(_run_in_app, cloud, app, group.tasks_stop, *both)
                    for both in zip(app.tasks, tasks, strict=True)
                )
            else:
                self._actors += (partial(_run_until, group.tasks_stop, task) for task in tasks)
        for index, producer in enumerate(scenario.producers):
            with at_key(f"producers[{index}]"):
                self._actors.append(Producer(cloud, producer, scenario.groups, beginning).step)
        for index, fault in enumerate(scenario.faults):
            with at_key(f"faults[{index}]"):
                cloud.resource(fault.namespace)
                if fault.fault not in FAULTS:
                    raise SandboxError(unknown("fault", fault.fault, FAULTS))

    def play_history(self) -> None:
        """Afterwards the clock runs with the wall clock."""
        if self._beginning:
            _log_deployment(self._cloud)
        for moment in range(int(self._beginning), 0, HISTORY_STEP_SECONDS):
            self._cloud.clock.hold(self._zero + moment)
            self.step()
        self._cloud.clock.release()
        self._zero = self._cloud.clock()
        self.step()
        self._cloud.catch_up()

    def step(self) -> None:
        self._cloud.step()
        moment = self._cloud.clock() - self._zero
        # The operator may have fenced, deleted or taken down what these use, or sent bad messages.
        while self._faults and self._faults[0].start <= moment:
            fault = self._faults.pop(0)
            with suppress(SandboxError):
                self._cloud.inject(fault.namespace, fault.fault)
        for actor in self._actors:
            with suppress(BrokerError, SandboxError, MalformedError):
                actor(moment)


def _log_deployment(cloud: Cloud) -> None:
    """A history starts with the making of its entities and pairings."""
    for resource in cloud.resources.values():
        for entity in resource.namespace.entities():
            event = f"Create {type(entity).__name__}"
            cloud.workspace.log_operation(resource.id, event, entity.path, succeeded=True)
    for alias in cloud.aliases.values():
        path = f"disasterRecoveryConfigs/{alias.name}"
        operation = f"{RESOURCE_TYPE}/disasterRecoveryConfigs/write"
        pairing = LoggedCall(f"{alias.primary.id}/{path}", operation, DEPLOYER, str(uuid4()))
        for status in ("Start", "Success"):
            cloud.workspace.log_activity(pairing, status)


def _run_in_app(
    cloud: Cloud, app: AppResource, stop: float, shown: AppTask, task: ScenarioTask, moment: float
) -> None:
    shown.is_enabled &= moment < stop
    if shown.is_enabled and shown.is_healthy and not (app.is_stopped or cloud.is_down(app.region)):
        task.run()


def _run_until(stop: float, task: ScenarioTask, moment: float) -> None:
    if moment < stop:
        task.run()
