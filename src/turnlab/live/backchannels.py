"""The English words of a backchannel, which a live call shares with the labels."""

#: Sounds that only ever say "go on".
CONTINUERS = frozenset(
    "uh-huh uhhuh uh-hum um-hum mm-hm mm-hmm mmhm mmhmm mhm mhmm mm mmm hm hmm hm-hmm "  # noqa: SIM905
    "huh aha ah-ha".split()
)
#: Words that acknowledge, but can also be a whole answer.
ACKNOWLEDGEMENTS = frozenset(
    "yeah yep yup yes aye right okay ok okey sure alright oh ah ooh wow really true exactly "  # noqa: SIM905
    "good great fine cool nice gosh excellent perfect lovely brilliant gotcha understood "
    "definitely absolutely indeed".split()
)
