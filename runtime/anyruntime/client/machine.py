"""What works on this machine. A check raises UsageError for whatever would stop a run."""

import shutil
from collections.abc import Callable

from anyruntime.client.subject import Subject
from anyruntime.model.errors import UsageError
from anyruntime.model.notifications import Notification
from anyruntime.store.database import check_health


class Machine(Subject):
    """The checks behind `doctor`. Each imports its own part, so one broken part hides no other."""

    def check_interpreter(self, progress: Callable[[str], None]) -> None:
        """Build it if need be, and see that it starts."""
        from anyruntime.drivers.program.cage import Cage
        from anyruntime.drivers.program.cage.interpreter import ensure_interpreter

        interpreter = ensure_interpreter(self._places.cache, progress)
        cage = Cage(interpreter, seed="00", clock=0.0, fuel=10**10, memory_mib=256)
        requests: list[str] = []

        def shut_door(request: str) -> str:
            requests.append(request)
            return "!"

        cage.run("doctor", {}, shut_door)
        if not requests:
            path = interpreter.path
            raise UsageError(f"it loads but does not start. Delete {path} to rebuild it.")

    def check_store(self) -> int:
        """See that it is whole and can be written, and count its runs."""
        return check_health(self._places)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._places.data).free

    def check_config(self) -> None:
        from anyruntime.auth import providers, refs

        config = self._load_config()
        for name in config.oauth:
            providers.find_provider(config, name)
        refs.bound_hosts(config)

    def keyring_problem(self) -> str | None:
        from anyruntime.auth.vault import keyring_problem

        return str(problem) if (problem := keyring_problem()) else None

    def browser(self) -> str | None:
        from anyruntime.auth.consent import browser_name

        return browser_name()

    def check_proxy(self) -> list[str]:
        """Returns the entries of NO_PROXY that cannot be read. Nothing is sent."""
        from anyruntime import proxies

        try:
            for scheme in ("http", "https"):
                proxies.new_client(proxies.proxy_of_scheme(scheme)).close()
        except proxies.SettingsError as error:
            raise UsageError(str(error)) from None
        return proxies.unreadable_exemptions()

    def check_notifiers(self, *, sends: bool) -> tuple[int, list[str]]:
        """How many channels `[notify]` has, and what is wrong with them."""
        from anyruntime import notifying

        settings = self._load_config().notify
        faults = list(notifying.faults_in(settings))
        if sends and not faults:
            test = Notification("done", "run_test", "doctor", None, None, "A test from doctor")
            faults = notifying.deliver(settings, test)
        return bool(settings.command) + len(settings.urls), faults

    def sandbox_problem(self) -> str | None:
        """Why the sandbox does not work, and the fix. It is found by starting one."""
        from anyruntime.drivers.sandbox.process import try_out

        try:
            try_out()
        except UsageError as error:
            return str(error)
        return None

    def confinement_problem(self) -> str | None:
        from anyruntime.effects.confinement import confinement_problem

        return confinement_problem()
