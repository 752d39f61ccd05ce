"""Every command, in the groups and the order that `--help` shows. Listing them imports none of them."""

from typing import NamedTuple


class Row(NamedTuple):
    """One command. The module of its name in `commands` implements it."""

    example: str
    """A line that the parser accepts, without the program's name."""
    summary: str

    @property
    def name(self) -> str:
        return self.example.split()[0]


GROUPS = {
    "Everyday commands": (
        Row("setup claude", "Prepare a coding agent, once."),
        Row("host --role backend --lan", "Start a bridge and print its link."),
        Row("connect LINK --role mobile", "Join a bridge."),
        Row('send --type question --body "Hi?"', "Send a message."),
        Row("wait --timeout 600", "Wait for mail and print it."),
        Row("status", "See who is there and what is open."),
        Row("dashboard --open", "Watch and approve in a browser."),
        Row("doctor", "Find out why mail is not heard."),
        Row("close", "Leave the bridge, or end it."),
        Row("demo", "See it work, with no account."),
    ),
    "Mail commands": (
        Row("inbox", "Show unread mail, and leave it so."),
        Row("log --search coupon", "Show or search the history."),
        Row("brief", "Sum up the bridge for an agent."),
        Row("fetch MSG", "Download a message's large files."),
        Row("retract MSG", "Take back an unread message."),
        Row("report", "Write the test cycle's report."),
        Row("thread resume login-v2", "Let a stopped thread go on."),
        Row("pause 2h", "Keep mail from waking your agent."),
        Row("unpause", "Let mail wake it again."),
    ),
    "Membership and consent commands": (
        Row("code --role qa --expires 7d", "Invite another peer."),
        Row("resume ADDRESS", "Follow the relay to a new address."),
        Row("kick qa", "Remove a peer."),
        Row("approval list", "See and decide what an agent asks."),
        Row("grant mobile test-data", "Say yes in advance."),
        Row("notify", "Choose how you are called."),
    ),
    "Task commands": (
        Row('task create --title "Retest B2"', "Hand over work and track it."),
        Row("coordinator start", "Route tasks and watch the peers."),
        Row("health", "Report what is wrong with any peer."),
    ),
    "Headless agent commands": (
        Row("agent create dev --runner claude", "Make, start and stop agents."),
        Row("discover", "List who can be asked."),
        Row('ask dev "Why did CI fail?"', "Ask one, and wait for its answer."),
        Row('delegate dev "Fix B2"', "Hand one a task, and go on."),
        Row('pipeline "B2" --step dev --step qa', "Feed each one's output to the next."),
        Row('fanout "Ship?" --to dev --to qa', "Ask several, and merge the answers."),
        Row('query "Any news?" --to dev', "Ask several, read-only."),
        Row('broadcast "Ready?"', "Ask every other peer."),
        Row("call pricing quote", "Call an agent's Python method."),
        Row("session list dev", "See an agent's conversations."),
        Row("runs list dev", "See what an agent has run."),
        Row("memory search dev refunds", "Search or change its memory."),
    ),
    "Server commands": (
        Row("up", "Start all that this folder runs."),
        Row("down", "Stop it all until `up`."),
        Row("ps", "List the background processes."),
        Row("mcp", "Be an MCP server."),
        Row("serve", "Serve JSON-RPC, chat and webhooks."),
        Row("relay serve", "Run a relay for many bridges."),
        Row("tunnel setup", "Set up ngrok."),
    ),
    "Other commands": (
        Row("completion zsh", "Print a shell's completion script."),
        Row("prune", "Delete old attachments and drafts."),
        Row("adopt", "Use a state folder that was copied."),
        Row("ring codex", "Wake an agent from outside."),
        Row("hook", "What a coding agent's hooks run."),
        Row("version", "Show the version."),
    ),
}
ROWS = {row.name: row for rows in GROUPS.values() for row in rows}
COMMANDS = tuple(ROWS)
