"""What a run prints."""

from statistics import fmean

from . import steadiness


def progress(number, tenth, faults):
    return (
        f"{number:2}/10 {tenth.total:9,} messages {faults:5,} faults {tenth.seconds:6.0f} s"
        f" | a send {tenth.send_ms:.0f} ms, {tenth.send_cpu_ms:.1f} of CPU, yardstick {tenth.yardstick_ms:.2f}"
        f" | all CPU {sum(tenth.cpu_ms.values()):.1f} ms a message"
        f" | spared {sum(tenth.megabytes.values()):.0f} MB, {sum(tenth.descriptors.values()):.0f} descriptors"
        f" | database {tenth.rows:,} rows, {tenth.stored_megabytes:.1f} MB"
    )


def summary(outcome):
    lines = ["", f"{'tenth':28}" + "".join(f"{number:8}" for number in range(1, 11)) + f"{'mean':>9}"]
    for figure in steadiness.figures(outcome.tenths):
        values = "".join(f"{value:8.1f}" for value in figure.values)
        lines.append(f"{figure.name:28}{values}{fmean(figure.values):9.1f}")
    lines.append("")
    lines += [f"{count:10,} {what}" for what, count in outcome.counts.items()]
    lines.append("")
    for check in outcome.checks:
        lines.append(f"{'ok' if check.has_passed else 'FAILED':7}{check.name:50}{check.detail}".rstrip())
    return "\n".join(lines)


def diagnosis(stage):
    """Return where each peer has got to, and the end of each log that may say why it has got no further."""
    tally = stage.tally
    lines = []
    for peer in range(tally.peers):
        latest = [tally.handed[reader][peer] for reader in range(tally.peers) if reader != peer]
        state = "in a send" if tally.is_sending[peer] else "waiting"
        lines.append(
            f"sender {peer}: began number {tally.begun[peer]}, {tally.reported[peer]} reported, {state};"
            f" the latest that each reader has: {latest}"
        )
    for job in stage.all_jobs():
        if not job.is_ready():
            lines.append(f"{job.name} is not ready")
        lines += [f"{job.name}: {line}" for line in last_lines(job.log, 3)]
    return "\n".join(lines)


def last_lines(path, count):
    return path.read_text(errors="replace").splitlines()[-count:]
