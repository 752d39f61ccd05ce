"""What chat and mail programs make of a link."""

from urllib.parse import quote

_SAFE_LINKS = "https://eur03.safelinks.protection.outlook.com/?url={}&data=05%7C02%7Cqa%40example.com&reserved=0"
_TEAMS = (
    "https://statics.teams.cdn.office.net/evergreen-assets/safelinks/1/atp-safelinks.html?url={}&locale=en-us"
    "&dest=https%3A%2F%2Fteams.microsoft.com%2Fapi%2Fmt%2F"
)
_GOOGLE = "https://www.google.com/url?q={}&sa=D&source=docs&ust=1767225600&usg=AOvVaw0"


def mangled(address, code):
    """Return each form of a link, by name."""
    link = f"{address}/#{code}"
    escaped = quote(link, safe="")
    en_dashes = code.replace("-", "\u2013")
    invisible = "\u200b".join(code)
    backslashed = code.replace("-", "\\-")
    return {
        "plain": link,
        "no slash": f"{address}#{code}",
        "Slack": f"<{link}>",
        "Slack with a label": f"<{link}|{link.partition('//')[2]}>",
        "Slack with a cut label": f"<{link}|{link[:-9]}\u2026>",
        "entities": f"&lt;{link}&gt;",
        "Markdown": f"[join us]({link})",
        "Markdown twice": f"[{link}]({link})",
        "Markdown escapes": f"{address}/\\#{backslashed}",
        "bold": f"**{link}**",
        "italic": f"_{link}_",
        "backticks": f"`{link}`",
        "a code block": f"```\n{link}\n```",
        "smart quotes": f"\u201c{link}\u201d",
        "single quotes that cmd keeps": f"'{link}'",
        "a full stop": f"{link}.",
        "in a sentence": f"Here it is ({link}), see you there!",
        "Chinese punctuation": f"\u94fe\u63a5\uff1a{link}\u3002",
        "%23": f"{address}/%23{code}",
        "en dashes": f"{address}/#{en_dashes}",
        "en dashes from an address bar": f"{address}/#{quote(en_dashes)}",
        "zero-width marks": f"\ufeff{address}/\u200b#\u200e{invisible}\u2060",
        "a line break": f"{link[:-8]}\r\n{link[-8:]}",
        "a line break in a reply": f"> {link[:-8]}\n> {link[-8:]}\n> Thanks",
        "a line break that became a space": f"{link[:-5]} {link[-5:]}",
        "lower case": link.lower(),
        "no dashes": f"{address}/#{code.replace('-', '')}",
        "tracking before": f"{address}/?utm_source=slack&fbclid=IwAR-1_x#{code}",
        "tracking after": f"{link}?utm_source=chat&utm_medium=x",
        "tracking with a URL": f"{address}/?ref=https%3A%2F%2Fchat.example.com%2F#{code}",
        "Safe Links": _SAFE_LINKS.format(escaped),
        "Safe Links in HTML": _SAFE_LINKS.format(escaped).replace("&", "&amp;"),
        "Safe Links with the fragment outside": _SAFE_LINKS.format(quote(f"{address}/", safe="")) + f"#{code}",
        "Outlook's plain text": f"{link}<{_SAFE_LINKS.format(escaped)}>",
        "Teams": _TEAMS.format(escaped),
        "Google": _GOOGLE.format(f"{address}/%23{code}"),
        "Google in Safe Links": _SAFE_LINKS.format(quote(_GOOGLE.format(escaped), safe="")),
        "Proofpoint": f"https://urldefense.com/v3/__{address}/*{code}__;Iw!!Bt8RZUm9aw!7ZGHjZ_cowu$",
        "an unknown wrapper": f"https://click.example.com/r?id=7&redirect_to={escaped}",
        "an unknown wrapper with no escapes": f"https://click.example.com/r?to={link}",
        "a whole line": f'$ agent-bridge connect "{link}"',
        "the released line": f"agent-bridge connect {address} --code {code}",
        "the released line, autocorrected": f"agent-bridge connect <{address}> \u2014code {en_dashes}",
        "the released line in Safe Links": (
            f"agent-bridge connect {_SAFE_LINKS.format(quote(address, safe=''))} --code {code}"
        ),
        "a whole invitation": (
            f"Join my agent-bridge. With uv:\nuv tool install git+https://git.example.com/a/agent-bridge.git\n{link}\n"
            'agent-bridge ask backend "Can you read this?"'
        ),
    }


def broken_everywhere(text):
    """Yield a text with a line break at each place in turn."""
    for place in range(1, len(text)):
        yield f"{text[:place]}\n{text[place:]}"
