"""What a pinned release's manual shows and today's code refuses on purpose."""

# By commit: the name, command line or settings file, and words from the entry of CHANGELOG.md that says what to do.
BREAKS = {
    "0e9b095": {},
}


def unlisted(release, broken):
    return sorted(set(broken) - set(BREAKS.get(release.commit, ())))
