"""Recording what commands print with `--json`, and how they exit."""

from itertools import takewhile

from tests.public_api.surface import Surface


class Transcript:
    """Runs commands and owns the surface that they show. Only one thread may use it."""

    def __init__(self):
        self.surface = Surface()

    def run(self, project, command, *arguments, case=None, expect=0, **options):
        """Run a command with `--json`, record it, and return its output.

        `command` is its words, and any flags that select another form of output. `case` names an unusual outcome.
        """
        output = project.run("--json", *command.split(), *arguments, expect=expect, **options).json
        self.add(command, output, case=case, exit_code=expect)
        return output

    def add(self, command, output, *, case=None, exit_code=None):
        entry = self.surface[f"{command} ({case})" if case else command]
        entry.add_result(output)
        if exit_code is not None:
            entry.offers.add(f"exits {exit_code}")
        if output.get("error") and exit_code:
            entry.offers.add(f"error code {output['error']['code']}")

    def add_repeats(self, command, flag, values):
        """Record that a flag which was given twice kept both values. `--help` does not show that."""
        if len(values) == 2:
            self.surface[command].offers.add(f"{flag} may be repeated")


def commands_with_output(surface):
    """Return the commands of which a transcript has the output of an ordinary run."""
    commands = set()
    for subject, entry in surface.items():
        if entry.keys and "(" not in subject:
            words = takewhile(lambda word: not word.startswith("-"), subject.split())
            commands.add(" ".join(words))
    return commands
